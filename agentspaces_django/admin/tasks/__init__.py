"""Tasks, dead letters and conversations."""
