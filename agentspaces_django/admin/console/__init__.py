"""The live overview."""
