"""The section for MCP."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import flag, key, whole


@dataclass(frozen=True)
class Mcp:
    discovery_tools: bool = key(False, flag)
    capability_tools: bool = key(False, flag)
    timeout: float = key(600.0, seconds)
    page_size: int = key(500, whole(1))
    max_streams: int = key(100, whole(1))
