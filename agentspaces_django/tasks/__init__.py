"""What callers do: submit, wait, watch, and use a space directly."""
