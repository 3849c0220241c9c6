"""The model service over HTTP, for any OpenAI client."""
