"""Runs handlers in a worker process."""
