"""Chat memory: what a conversation said in earlier tasks."""
