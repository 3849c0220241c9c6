"""The one shape of the API's errors. An exception's own message reaches a caller only if it is DRF's."""

from typing import Any

from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import UnreadablePostError
from rest_framework.exceptions import APIException, NotFound, PermissionDenied, ValidationError

from ...exceptions import (
    AwaitingApproval,
    EntryRejected,
    KeyConflict,
    NotPermitted,
    NotSent,
    TaskLost,
    Undecided,
)

MOST_FIELDS = 20


class Conflict(APIException):
    status_code = 409


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"


class Unavailable(APIException):
    status_code = 503
    default_code = "unavailable"
    default_detail = "The fleet is unavailable. Try again."
    wait = 2


def public(error: Exception) -> APIException | None:
    """What a caller is told of an error. None if it is a fault of the server's."""
    match error:
        case APIException():
            return error
        case TaskLost():
            return NotFound()
        case KeyConflict():
            return Conflict("That Idempotency-Key was used with other input. Use a new key.", "key_conflict")
        case EntryRejected():
            return Conflict("What the task gave cannot be trusted. The console says why.", "rejected")
        case NotSent() | Undecided() | AwaitingApproval():
            return Unavailable()
        case NotPermitted():
            return PermissionDenied("This server may not send work to that agent.")
        case SuspiciousOperation() | BadRequest() | UnreadablePostError():
            return ValidationError({"request": ["It is malformed."]})
    return None


def body_of(error: APIException) -> dict[str, Any]:
    fields = {}
    if isinstance(error.detail, dict):
        named = list(error.detail.items())[:MOST_FIELDS]
        fields = {
            name: " ".join(map(str, said if isinstance(said, list) else [said])) for name, said in named
        }
    message = " ".join(f"{name}: {said}" for name, said in fields.items()) or str(error.detail)
    code = getattr(error.detail, "code", error.default_code)
    return {"error": {"code": code, "message": message, "fields": fields}}
