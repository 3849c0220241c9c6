"""Usage in the console, and the screens for prices and budgets."""

from . import screens

__all__ = ["screens"]
