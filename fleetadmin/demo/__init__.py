"""Three agents, a page to watch them on, and the commands that run them."""
