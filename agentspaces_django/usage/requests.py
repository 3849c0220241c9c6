"""What a request says of its own size, before the provider has counted it."""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

_METERED = ("/completions", "/responses", "/responses/compact", "/embeddings")

# No count is believed beyond this, so that sums fit the database's integers.
MOST_TOKENS = 10**9

# An image costs by its pixels, not by its bytes. One that is pasted into a prompt is text, and cannot match,
# as quotes there are escaped.
_MEDIA = re.compile(
    rb'"(?:url|image_url|data|file_data)": ?"(?:data:[^",]{0,200};base64,)?[A-Za-z0-9+/=\\]{256,}'
)
_BYTES_FOR_MEDIA = 6000


def is_metered(path: str) -> bool:
    """Whether a POST to this path is a model call."""
    return path.partition("?")[0].rstrip("/").endswith(_METERED)


def count(value: object) -> int:
    """A number of tokens, or 0 if `value` is none."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
        return int(min(value, MOST_TOKENS))
    return 0


def _asked(value: object) -> int:
    """Servers that are built on pydantic take a number as text, too."""
    with suppress(ValueError):
        return count(float(value) if isinstance(value, str) else value)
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
        self.choices = _asked(said.get("n")) or 1
        # Providers ignore a limit that belongs to the other API. llama.cpp's own overrides OpenAI's.
        chats = self.path.endswith("/completions")
        names = ("max_completion_tokens", "max_tokens", "n_predict") if chats else ("max_output_tokens",)
        limits = [_asked(said[name]) for name in names if said.get(name) is not None]
        self.output_limit = max(limits) if limits and all(limits) else 0
        options = said.get("stream_options")
        self._options = options if isinstance(options, dict) else {}
        self._has_options = "stream_options" in said
        streams = bool(said.get("stream")) and chats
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
