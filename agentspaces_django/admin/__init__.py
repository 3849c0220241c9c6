"""The fleet in Django admin: who may do what, and the console."""

from . import access, console, coordination, tasks, usage
from .pages import FleetAdmin

__all__ = ["FleetAdmin", "access", "console", "coordination", "tasks", "usage"]
