"""The Django project that the faults are aimed at."""
