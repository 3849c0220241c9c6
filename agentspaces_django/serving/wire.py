"""What travels between a caller and a server. OpenAI's bytes are the payload, and the rest is signed tags."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..conf import settings
from ..exceptions import BudgetExceeded, FleetError
from ..space.payloads import parse

CHAT, RESPONSES, EMBEDDINGS = PATHS = ("/chat/completions", "/responses", "/embeddings")

REQUEST, ANSWER, CHUNK = "ModelRequest", "ModelAnswer", "ModelChunk"
SERVE = "model-serve"

# What an answer may say of itself, besides its status.
ELSEWHERE = "elsewhere"  # Another server might do better.
LATE = "late"  # An earlier holder began the stream, or this one gave the caller up. It may send again.
BUDGET = "budget"

# They describe the caller's connection or credentials, and so are not for the provider.
_CALLERS_OWN = (
    "host",
    "authorization",
    "api-key",
    "cookie",
    "accept",
    "content-",
    "connection",
    "transfer-encoding",
    "user-agent",
    "x-stainless-",
    "openai-organization",
    "openai-project",
)


@dataclass(slots=True)
class Request:
    path: str  # One of PATHS.
    model: str
    body: bytes
    owner: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    query: str = ""


class Piece(NamedTuple):
    """A whole reply, or a part of a stream that ends where an event does."""

    status: int
    headers: dict[str, str]
    data: bytes
    last: bool = True
    note: str = ""

    @property
    def streamed(self) -> bool:
        return self.headers.get("content-type") == "text/event-stream"

    def tags(self) -> dict[str, str]:
        return self.headers | {":status": str(self.status), ":last": "1" * self.last, ":note": self.note}

    def raise_for_budget(self) -> None:
        if self.note == BUDGET:
            error = parse(self.data.removeprefix(b"data:"))["error"]
            raise BudgetExceeded(error["message"], error["retry_after"])

    @classmethod
    def of(cls, tags: dict[str, str], data: bytes) -> "Piece":
        headers = {name: value for name, value in tags.items() if name[0] != ":"}
        return cls(int(tags[":status"]), headers, data, bool(tags[":last"]), tags[":note"])


class Refusal(FleetError):
    """An error that callers get in OpenAI's form."""

    def __init__(
        self,
        status: int,
        code: str | None,
        message: str,
        *,
        retry: bool | None = False,
        note: str = "",
        details: dict[str, Any] | None = None,
    ) -> None:
        """`retry` tells an SDK whether to try again. With None, it goes by the status."""
        super().__init__(message)
        self.status, self.note = status, note
        self.headers = {} if retry is None else {"x-should-retry": str(retry).lower()}
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.error = {"type": kind, "param": None, "code": code, **(details or {}), "message": message}

    def piece(self) -> Piece:
        body = json.dumps({"error": self.error}).encode()
        return Piece(self.status, {"content-type": "application/json"} | self.headers, body, True, self.note)

    def event(self) -> bytes:
        """For a stream that has begun. SDKs raise on `error`, and the Responses API has the other fields."""
        said = {"type": "error", "code": self.error["code"], "message": str(self), "error": self.error}
        return b"data: %s\n\n" % json.dumps(said).encode()


def over_budget(error: BudgetExceeded) -> Refusal:
    details = {"type": "insufficient_quota", "retry_after": error.retry_after}
    refusal = Refusal(429, "budget_exceeded", str(error), note=BUDGET, details=details)
    if error.retry_after is not None:
        refusal.headers["retry-after"] = str(math.ceil(error.retry_after))
    return refusal


def check_size(size: int) -> None:
    if size > (limit := settings().model_client.max_body):
        raise Refusal(413, "request_too_large", f"The request is over the limit of {limit:,} bytes.")


def read_request(method: str, path: str, body: bytes) -> tuple[Request, dict[str, Any]]:
    """A caller's request, and its JSON."""
    if method != "POST" or path not in PATHS:
        message = (
            f"{method} {path:.100} is not served. The fleet serves GET /models, and POST {', '.join(PATHS)}."
        )
        raise Refusal(404, "unknown_url", message)
    check_size(len(body))
    try:
        said = parse(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, "invalid_json", f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(said, dict):
        raise Refusal(400, "invalid_json", "The body must be a JSON object.")
    model = said.get("model")
    if not (isinstance(model, str) and 0 < len(model) <= 200 and model.isprintable()):
        raise Refusal(400, "invalid_model", "`model` must name a model.", details={"param": "model"})
    if not isinstance(said.get("stream"), bool | None):
        raise Refusal(400, "invalid_type", "`stream` must be true or false.", details={"param": "stream"})
    if path == RESPONSES and said.get("background"):
        message = "`background` is not served: the response could be neither fetched, stopped nor counted."
        raise Refusal(400, "unsupported_parameter", message, details={"param": "background"})
    return Request(path, model, body), said


def for_provider(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers if not name.lower().startswith(_CALLERS_OWN)}
