"""What outside callers reach."""
