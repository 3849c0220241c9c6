"""Finds the usage in a reply's bytes. Only the usage object itself is ever parsed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .records import Tokens
from .requests import Request, count

# Bytes are searched and dropped once this many have come. A usage object is shorter than the overlap.
_WINDOW, _OVERLAP = 65536, 4096

# A model's own text can match none of these, as its quotes and line breaks are escaped.
_ENDINGS = (
    b"\ndata: [DONE]",
    b'"finish_reason":"',
    b'"finish_reason": "',
    b'"response.completed"',
    b'"response.incomplete"',
    b'"response.failed"',
)
_OBJECT = re.compile(rb"\s*:\s*(?=\{)")
_TEXT = re.compile(rb'"(?:content|delta|text|arguments|reasoning|reasoning_content)": ?"((?:[^"\\]|\\.)+)')
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n")

_decoder = json.JSONDecoder()


def _objects(data: bytes, name: bytes) -> Iterator[dict[str, Any]]:
    """The whole JSON objects under this key, last first."""
    at = len(data)
    while (at := data.rfind(name, 0, at)) >= 0:
        if start := _OBJECT.match(data, at + len(name)):
            with suppress(ValueError, RecursionError):
                yield _decoder.raw_decode(data[start.end() : at + _OVERLAP].decode(errors="replace"))[0]


def _detail(usage: dict[str, Any], name: str, *places: str) -> int:
    return max(count(each.get(name)) if isinstance(each := usage.get(place), dict) else 0 for place in places)


def _from_usage(usage: dict[str, Any], embeds: bool) -> Tokens | None:
    total = count(usage.get("total_tokens"))
    read = count(usage.get("prompt_tokens")) or count(usage.get("input_tokens")) or total * embeds
    written = count(usage.get("completion_tokens")) or count(usage.get("output_tokens"))
    if not (read or written):  # Some servers fill in zeros for what they do not count.
        return None
    cached = _detail(usage, "cached_tokens", "prompt_tokens_details", "input_tokens_details")
    cached = cached or count(usage.get("prompt_cache_hit_tokens")) or count(usage.get("cached_tokens"))
    reasoning = _detail(usage, "reasoning_tokens", "completion_tokens_details", "output_tokens_details")
    # Gemini bills thinking as output, but shows it only in the total.
    unlisted = max(total - read - written, 0) if read else 0
    written += unlisted
    return Tokens(read, written, min(cached, read), min(reasoning or unlisted, written))


def _with_timings(tokens: Tokens | None, timings: dict[str, Any]) -> Tokens | None:
    """llama.cpp tells of its cache here, and does so even when it was not asked for usage."""
    cached, written = count(timings.get("cache_n")), count(timings.get("predicted_n"))
    if tokens:
        return tokens._replace(cached=tokens.cached or min(cached, tokens.input))
    return Tokens(count(timings.get("prompt_n")) + cached, written, cached) if written else None


def _is_error(said: bytes) -> bool:
    """OpenRouter and llama.cpp may refuse a request with status 200."""
    if b'"error"' in said:
        with suppress(ValueError, AttributeError, RecursionError):
            return bool(json.loads(said.removeprefix(b"data:")).get("error"))
    return said.startswith(b"error:")


class Reply:
    def __init__(self, request: Request, streamed: bool) -> None:
        self._request = request
        self._streamed = streamed
        self._chunks: list[bytes] = []
        self._size = 0
        self._dropped = self._dropped_events = 0
        self._reported: Tokens | None = None
        self._timings: dict[str, Any] = {}
        self._ended = not streamed

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > 2 * _WINDOW:
            data = self._search()
            cut = len(data) - _OVERLAP
            self._chunks, self._size = [data[cut:]], _OVERLAP
            self._dropped += cut
            self._dropped_events += data.count(b"\ndata:", 0, cut) if self._streamed else 0

    def _search(self) -> bytes:
        data = b"".join(self._chunks)
        # Gemini, and vLLM if asked, repeat a running total in every chunk. So the last one counts.
        if b'_tokens"' in data:
            found = (_from_usage(each, self._request.embeds) for each in _objects(data, b'"usage"'))
            self._reported = next(filter(None, found), self._reported)
        self._timings = next(_objects(data[-_OVERLAP:], b'"timings"'), self._timings)
        self._ended = self._ended or any(data.rfind(ending) >= 0 for ending in _ENDINGS)
        return data

    def tokens(self) -> Tokens | None:
        """What the provider reported, or else an estimate from all that has come. None for only an error."""
        data = self._search()
        reported = _with_timings(self._reported, self._timings)
        if reported and self._ended:
            return reported
        written = 0 if self._request.embeds else self._likely_output(data)
        if reported:
            return reported._replace(output=max(reported.output, written), estimated=True)
        if not written and any(map(_is_error, data.splitlines() if self._streamed else [data])):
            return None
        return Tokens(self._request.likely_input, written, estimated=True)

    def _likely_output(self, data: bytes) -> int:
        """The bytes that were kept stand for those that were dropped."""
        sizes = [len(text) for text in _TEXT.findall(data)]
        if not self._streamed:
            return (sum(sizes) + self._dropped + 3) // 4
        # An event is at least a token, and usually just that.
        kept, events = sum(max(size // 4, 1) for size in sizes), data.count(b"\ndata:") + 1
        return kept + self._dropped_events * max(kept // events, 1)


class WithoutUsage:
    """Takes out of a stream the event that only carries usage: code that did not ask expects `choices[0]`."""

    def __init__(self) -> None:
        self.rest = b""  # The start of an event.

    def __call__(self, chunk: bytes) -> bytes:
        data, self.rest = self.rest + chunk, b""
        if not data.endswith(_EVENT_ENDS):
            whole = max(at + len(end) if (at := data.rfind(end)) >= 0 else 0 for end in _EVENT_ENDS)
            data, self.rest = data[:whole], data[whole:]
        if b'_tokens"' not in data:
            return data
        return b"".join(line for line in data.splitlines(keepends=True) if not _only_usage(line))


def _only_usage(line: bytes) -> bool:
    if line.startswith(b"data:") and b'_tokens"' in line:
        with suppress(ValueError, AttributeError):
            event = json.loads(line[5:])
            return bool(event.get("usage")) and not event.get("choices") and not event.get("error")
    return False
