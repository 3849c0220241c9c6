"""Runs tasks on real Celery workers while it breaks them, and checks from outside what happened."""
