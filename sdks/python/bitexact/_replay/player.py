"""Talking to the player: the process that holds the record, and decides what each call gets.

docs/replay-rules.md has the messages. Without the player a call fails, and never goes live.
"""

from __future__ import annotations

import json
import os
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPException
from threading import RLock, current_thread, main_thread
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from bitexact._errors import ReplayError
from bitexact._json import dump
from bitexact._settings import REPLAY_VARIABLE
from bitexact._values import Encoded

if TYPE_CHECKING:
    from bitexact._source import Source

FORK = "fork"

_PATIENCE_S = 120.0


class Served(NamedTuple):
    """A recorded entry. It comes from a pack, so nothing in it is trusted."""

    # The player's own number for it. Steps of a fork's ancestors repeat.
    cue: int
    step: int
    kind: str
    meta: Mapping[str, Any]
    fields: Mapping[str, Any]

    @property
    def patience_s(self) -> float:
        """How long to wait for a caller that gave up on this call to give up again."""
        duration_us = self.meta.get("duration_us")
        return 2 * (duration_us if type(duration_us) is int else 0) / 1e6 + 5


class Live(NamedTuple):
    """The call is to be made, and to this model if one is named."""

    model: str | None = None
    # The run to record it in, if that is not the one that the call named.
    run: str | None = None


class Player:
    def __init__(self, address: str) -> None:
        self.address = address
        # A fork records a run of its own. Any other replay only tells the player its events.
        self.records = address.endswith(f"/{FORK}")
        self._idle: deque[tuple[int, HTTPConnection]] = deque()

    def open(self, run_id: str) -> Mapping[str, Any]:
        return self._post("open", dump({"run": run_id}))

    def ask(self, kind: str, name: str, content: Encoded, **more: object) -> Served | Live:
        """`content` is the JSON text of a request or of arguments. Raises ReplayError."""
        members = dump({"kind": kind, "name": name, **more})
        if isinstance(content, bytes):
            members = b'%b,"content":%b}' % (members[:-1], content)
        return self._answer(self._post("ask", members))

    def ask_for_input(self) -> Served | Live:
        return self._answer(self._post("input", b"{}"))

    def check_stray(self, where: str, *, beside_a_run: bool) -> None:
        """Raise ReplayError unless a call that carries no run may be made."""
        if not self.records:
            self._answer(self._post("stray", dump({"where": where, "beside_a_run": beside_a_run})))

    def cannot_serve(self, served: Served, why: str) -> ReplayError:
        """Tell the player of a step that is of no use here, and return the error to raise."""
        answer = self._post("unserved", dump({"cue": served.cue, "why": why}))
        return ReplayError(answer["refused"])

    def remark(self, served: Served, what: str) -> None:
        self._post("remark", dump({"cue": served.cue, "what": what}))

    def telling(self) -> Telling:
        return Telling(self)

    def tell(self, line: bytes) -> None:
        self._post("event", line)

    def _answer(self, answer: Mapping[str, Any]) -> Served | Live:
        if "refused" in answer:
            raise ReplayError(answer["refused"])
        if "live" in answer:
            return Live(answer.get("model"), answer.get("run"))
        return Served(*(answer[name] for name in Served._fields))

    def _post(self, route: str, body: bytes) -> Mapping[str, Any]:
        try:
            connection = self._connection()
            try:
                connection.request("POST", f"{urlsplit(self.address).path}/{route}", body)
                response = connection.getresponse()
                content = response.read()
                if response.status != 200:
                    raise ValueError(f"it answered {response.status}")
            except BaseException:
                connection.close()
                raise
            self._idle.append((os.getpid(), connection))
            answer: Mapping[str, Any] = json.loads(content)
        except (OSError, HTTPException, ValueError) as error:
            message = f"the replay that {REPLAY_VARIABLE} names cannot be reached ({error})"
            raise ReplayError(message) from None
        return answer

    def _connection(self) -> HTTPConnection:
        try:
            while True:
                owner, connection = self._idle.pop()
                if owner == os.getpid():
                    return connection
                connection.close()  # Only a forked child's copy of it.
        except IndexError:
            address = urlsplit(self.address)
        if (address.scheme, address.hostname) != ("http", "127.0.0.1"):
            raise ValueError("its address is not on loopback")
        return HTTPConnection("127.0.0.1", address.port, timeout=_PATIENCE_S)


class Telling:
    """Takes the place of a source's backlog, so that a replay's events reach no journal."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._lock = RLock()

    def has_room(self, size: int) -> bool:
        return True

    def append(self, source: Source, body: bytes, end: bool, vital: bool) -> int | None:
        with self._lock:
            if source.ended:
                return None
            seq, source.next_seq, source.ended = source.next_seq, source.next_seq + 1, end
        self._player.tell(b'%b%d,"task":%b,%b' % (source.line_start, seq, dump(_task()), body))
        return seq


def _task() -> int | None:
    """Only the events of one task on the main thread are sure to come in the same order again."""
    if current_thread() is not main_thread():
        return None
    with suppress(KeyError, RuntimeError, AttributeError):  # No loop, or no task on it.
        return hash((os.getpid(), sys.modules["asyncio"].current_task().get_name()))
    return os.getpid()


player_at = lru_cache(maxsize=1)(Player)
