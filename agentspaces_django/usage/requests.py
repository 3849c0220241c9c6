"""What a request says of its own size, before the provider has counted it."""

import json
import re
from functools import cached_property
from typing import Any

_METERED = ("/completions", "/responses", "/responses/compact", "/embeddings")
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")

# No count is believed beyond this, so that sums fit the database's integers.
MOST_TOKENS = 10**9

# An image costs by its pixels, not by its bytes.
_MEDIA = re.compile(rb'(?:;base64,|"data": ?")[A-Za-z0-9+/=\\]{256,}')
_BYTES_FOR_MEDIA = 6000


def is_metered(path: str) -> bool:
    """Whether a POST to this path is a model call."""
    return path.partition("?")[0].rstrip("/").endswith(_METERED)


def count(value: object) -> int:
    """A number of tokens, or 0 if `value` is none."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
        return int(min(value, MOST_TOKENS))
    return 0


class Request:
    def __init__(self, path: str, body: bytes) -> None:
        self.body = body
        self.path = path.partition("?")[0].rstrip("/")
        self.embeds = self.path.endswith("/embeddings")
        try:
            parsed = json.loads(body)
        except (ValueError, RecursionError):  # The provider will say what is wrong with it.
            parsed = None
        said: dict[str, Any] = parsed if isinstance(parsed, dict) else {}
        self.model = str(said.get("model") or "")
        self.choices = count(said.get("n")) or 1
        self.output_limit = max(count(said.get(name)) for name in _OUTPUT_LIMITS)
        options = said.get("stream_options")
        self._options = options if isinstance(options, dict) else {}
        self._has_options = "stream_options" in said
        streams = bool(said.get("stream")) and self.path.endswith("/completions")
        self.streams_without_usage = streams and not self._options.get("include_usage")

    @cached_property
    def _size(self) -> int:
        text, media = _MEDIA.subn(b"", self.body)
        return len(text) + media * _BYTES_FOR_MEDIA

    @property
    def likely_input(self) -> int:
        return self._size // 4 + 1

    @property
    def generous_input(self) -> int:
        """Code and most scripts other than Latin take more tokens than English does."""
        return self._size // 3 + 1

    def output(self, unless_limited: int) -> int:
        return 0 if self.embeds else count((self.output_limit or unless_limited) * self.choices)

    def asking_for_usage(self) -> bytes:
        if self._has_options or not self.body.rstrip().endswith(b"}"):
            options = self._options | {"include_usage": True}
            return json.dumps(json.loads(self.body) | {"stream_options": options}).encode()
        return self.body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
