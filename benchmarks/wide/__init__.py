"""The fleet alone, through every interface, on small inputs and large ones."""
