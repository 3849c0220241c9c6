"""Finding agents and data by meaning."""
