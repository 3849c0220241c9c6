"""The section for MCP."""

from dataclasses import dataclass

from .readers import flag, key


@dataclass(frozen=True)
class Mcp:
    discovery_tools: bool = key(False, flag)
    capability_tools: bool = key(False, flag)
