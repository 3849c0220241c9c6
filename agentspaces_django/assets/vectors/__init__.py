"""Documents, searched by meaning."""
