"""What a model may call: typed functions, and the fleet's agents."""
