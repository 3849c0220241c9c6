"""Model calls. Importing this package imports `openai`, so the rest of the app does it late."""
