"""The fleet in Django admin: who may do what, and the console."""

from . import access, usage
from .pages import FleetAdmin

__all__ = ["FleetAdmin", "access", "usage"]
