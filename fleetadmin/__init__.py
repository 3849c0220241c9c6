"""A ready Django site for a fleet, with a demo app."""
