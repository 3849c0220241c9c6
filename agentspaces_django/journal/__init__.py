"""What a task's attempts have finished, so that a later attempt does not do it again."""
