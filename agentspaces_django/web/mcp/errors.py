"""What a client is told of an error. An exception's own message reaches it only if written for callers."""

import logging
from typing import Any

from rest_framework.exceptions import APIException

from ..api import errors

logger = logging.getLogger(__name__)

INVALID_REQUEST, INTERNAL_ERROR = -32600, -32603


def public(error: Exception) -> APIException:
    if (told := errors.public(error)) is None:
        logger.error("An MCP request failed", exc_info=error)
    return told or APIException()


def message_of(error: APIException) -> str:
    return str(errors.body_of(error)["error"]["message"])


def body_of(message: str, status: int) -> dict[str, Any]:
    """A JSON-RPC error for a request that was refused before it was read."""
    code = INTERNAL_ERROR if status >= 500 else INVALID_REQUEST
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
