"""Six small fleets. `python -m examples NAME` runs one."""

NAMES = ("judges", "auction", "ensemble", "reviewer", "documents", "support_desk")
