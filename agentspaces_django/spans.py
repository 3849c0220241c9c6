"""The places where the fleet can be traced. These do nothing; `observing.tracing` brings ones that record."""

from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from .runtime.take import Take
    from .usage.records import Tokens
    from .usage.requests import Request


class Span:
    """Around an attempt or a tool call."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass

    def answered(self, content: str, ok: bool) -> None:
        """Notes what a tool gave the model."""


class ModelSpan:
    """One exchange with a provider. Its reply may be read on another thread, so it is never current."""

    def feed(self, chunk: bytes) -> None:
        pass

    def end(self, status: int | None, tokens: "Tokens | None") -> None:
        pass


NO_SPAN, NO_MODEL_SPAN = Span(), ModelSpan()


class Tracer:
    def context(self, type_name: str) -> str | None:
        """What `Header.trace` is to be, for an entry of this type that is sent now."""
        return None

    def attempt(self, take: "Take") -> Span:
        return NO_SPAN

    def tool(self, name: str | None, arguments: Any) -> Span:
        """`name` is None if the model asked for a tool that it was not offered."""
        return NO_SPAN

    def model_call(self, provider: str, request: "Request") -> ModelSpan:
        return NO_MODEL_SPAN

    def flush(self) -> None:
        """Exports what has ended. Celery's pool processes leave without running `atexit`."""


# It is replaced, so read it as `spans.tracer` each time.
tracer = Tracer()
