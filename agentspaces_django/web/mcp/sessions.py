"""Sessions, for protocol versions up to 2025-11-25, that no process has to remember.

The SDK keeps a session in one process, so it is run without them. A session's id here is a random name, which
scopes request ids, and the edition of the tool list when it began. It grants nothing.
"""

import json
import secrets
from collections.abc import AsyncIterator, Mapping
from typing import Any

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from sse_starlette import EventSourceResponse

from .catalogue import edition

HEADER = "mcp-session-id"

_CHANGED = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


def apply_to(headers: Mapping[str, str]) -> bool:
    version = headers.get("mcp-protocol-version")
    return version is None or version in HANDSHAKE_PROTOCOL_VERSIONS


async def begin() -> str:
    return f"{secrets.token_hex(16)}.{await edition.current()}"


def request_key(headers: Mapping[str, str], request_id: Any) -> str | None:
    if apply_to(headers) and (session := headers.get(HEADER)) and isinstance(request_id, str | int):
        return f"mcp:{json.dumps([session, str(request_id)])}"
    return None


async def stream(headers: Mapping[str, str]) -> EventSourceResponse:
    """The standing stream. Each event's id is an edition, so a client that reconnects misses no change."""
    now = await edition.current()
    known = headers.get("last-event-id") or headers.get(HEADER, "").partition(".")[2] or now

    async def events() -> AsyncIterator[dict[str, str]]:
        yield {"comment": "open"}  # Some proxies hold the headers until the first bytes.
        async for changed in edition.changes(known):
            yield {"event": "message", "id": changed, "data": _CHANGED}

    return EventSourceResponse(events(), headers={"Cache-Control": "no-cache, no-transform"})
