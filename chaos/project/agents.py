from . import cases, jobs

__all__ = ["cases", "jobs"]
