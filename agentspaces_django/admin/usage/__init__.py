"""Usage in the console, and the screens for prices and budgets."""

from . import page, screens

__all__ = ["page", "screens"]
