"""The app whose agents run in the real workers of test_processes.py, and in no others."""
