"""A model call through the fleet. It outlives servers: the caller sends it again, to any that can take it."""

import json
import time
from collections.abc import Callable
from dataclasses import replace

from ..conf import extension, settings
from ..exceptions import StreamRestarted
from ..group import connect, prepare
from ..runtime.take import running
from ..space.faces import LONGEST_WAIT, Face
from ..space.payloads import dump, parse
from ..space.store import Store
from .deltas import text_of
from .offers import Offer, is_expected, offers_of, own_offers, unserved, view_of
from .policies import Break
from .sent import Broken, Sent
from .wire import CHAT, ELSEWHERE, Piece, Refusal, Request

# A request that has seen this many servers die may be what kills them.
MOST_BREAKS = 3

# How long a new call waits for a server that ran lately, and may be restarting. A handler waits for its whole
# timeout, so that a deploy costs its task no attempt.
RESTART_PATIENCE = 5.0


class HungUp(Exception):
    pass


def restart_mark(request: Request) -> bytes:
    """The event that tells a reader to discard the reply so far."""
    event: dict[str, object] = {"type": "agentspaces.restarted"}
    if request.path == CHAT:
        event = {"id": "", "object": "chat.completion.chunk", "created": int(time.time())}
        event |= {"model": request.model, "choices": [{"index": 0, "delta": {}, "finish_reason": None}]}
    return b"data: %s\n\n" % json.dumps(event | {"restarted": True}).encode()


class Call:
    def __init__(
        self, face: Face, request: Request, timeout: float | None, shown: Callable[[str], bool] | None = None
    ) -> None:
        """`timeout` is the longest silence. `shown` says which models an outside caller may hear of."""
        self._face, self._timeout, self._shown = face, min(timeout or LONGEST_WAIT, LONGEST_WAIT), shown
        self._request = self._original = request
        self._alarm = face.alarm()
        self._sent: Sent | None = None
        self._failed: dict[str, Piece] = {}  # By server.
        self._given: list[bytes] = []
        self._first: Piece | None = None
        self._breaks = 0
        self._take = running.get()
        self._patient = self._hung_up = self._draining = False

    def hang_up(self) -> None:
        """Makes `next` raise HungUp. Safe from any thread."""
        self._hung_up = True
        self._alarm.set()
        self.close()

    def close(self) -> None:
        if sent := self._sent:
            sent.close()

    async def next(self) -> Piece:
        """The reply, or the next piece of it. Raises TimeoutError, and for a stream StreamRestarted."""
        try:
            piece = await self._next(time.monotonic() + self._timeout)
        except BaseException:
            self.close()
            raise
        if piece.last:
            self.close()
        if self._first and not piece.streamed:  # A restart was refused, say, and it is too late for a status.
            error = parse(piece.data).get("error") or {"message": "The restarted reply is not a stream."}
            said = Refusal(piece.status, None, error["message"], details=error).event()
            return self._first._replace(data=said, last=True, note=piece.note)
        self._first = self._first or piece
        return piece

    async def _next(self, deadline: float) -> Piece:
        store = await connect(self._face)
        while True:
            if self._hung_up:
                raise HungUp
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"No model server answered within {self._timeout:g} s.")
            if not self._sent:
                offers = await self._offers(store, deadline)
                if isinstance(offers, Piece):
                    return offers
                self._sent = Sent(
                    store, self._alarm, self._request, offers, self._take if self._draining else None
                )
                await self._sent.write(self._timeout)
            try:
                piece = await self._sent.poll(left)
            except Broken as broken:
                if piece := self._recover(broken):
                    return piece
                continue
            if self._hung_up:
                raise HungUp
            if piece is None:
                await prepare(self._face)  # The rules may have changed meanwhile.
            elif piece.note == ELSEWHERE:
                self._failed[self._sent.server] = piece
                self._drop()
            else:
                self._given.append(piece.data)
                return piece

    def _drop(self) -> None:
        self.close()
        self._sent = None

    async def _offers(self, store: Store, deadline: float) -> list[Offer] | Piece:
        """The servers to ask, or else the error to give."""
        model, fresh = self._request.model, self._patient
        if not (self._patient or self._take):
            deadline = min(deadline, time.monotonic() + RESTART_PATIENCE)
        while not self._hung_up:
            view = await view_of(store, fresh=fresh)
            live = await offers_of(store, view.live, model)
            self._draining = bool(self._take and fresh and not live)
            if self._draining:
                live = await own_offers(store, view, model)
            if untried := [each for each in live if each.server not in self._failed]:
                return untried
            if self._failed and fresh:  # What a provider said tells more than that a router declined.
                return min(self._failed.values(), key=lambda piece: b'"declined"' in piece.data)
            if fresh:
                if time.monotonic() >= deadline or not await is_expected(store, view, model):
                    return (await unserved(store, model, self._shown)).piece()
                await self._alarm.wait(0.1)
            fresh = True
        raise HungUp

    def _recover(self, broken: Broken) -> Piece | None:
        """Prepares to send the request again. It gives what the reader must get first, if anything."""
        self._drop()
        self._patient = True
        restarts, self._breaks = self._breaks, self._breaks + broken.begun
        hopeless = self._breaks >= MOST_BREAKS
        if self._hung_up:
            raise HungUp
        if not (self._first and self._given):
            said = f"The call was given up after {self._breaks} tries: {broken}."
            return Refusal(502, "model_server_failed", said).piece() if hopeless else None
        text, policy = (
            text_of(b"".join(self._given)),
            extension(settings().model_client.stream.restart_policy),
        )
        restart = None if hopeless else policy.recover(Break(parse(self._original.body), text, restarts))
        if restart is None:
            raise StreamRestarted(f"The stream from {self._request.model!r} broke off: {broken}.", text)
        self._request = self._original
        if restart.request is not None:
            self._request = replace(
                self._request, body=dump(restart.request | {"model": self._request.model})
            )
        if not restart.marked:
            return None
        self._given.clear()
        return self._first._replace(data=restart_mark(self._request))
