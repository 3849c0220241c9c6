"""Tasks, dead letters and conversations."""

from . import actions, conversations, dead_letters, detail, lists, submitting

__all__ = ["actions", "conversations", "dead_letters", "detail", "lists", "submitting"]
