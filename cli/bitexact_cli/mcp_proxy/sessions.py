"""The conversations that cross the HTTP proxy, each under its session."""

import asyncio
import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from bitexact_cli.mcp_proxy.conversation import (
    NO_ANSWER,
    PROXY_STOPPED,
    Conversation,
    OpenCall,
    Server,
)
from bitexact_cli.mcp_proxy.recorder import Recorder
from bitexact_runtime.tasks import eventually

MAX_IDLE_SESSIONS = 4096
RESUME_WAIT_S = 300.0

_LAST_ANSWERS_S = 2.0


class Sessions:
    """For the event loop's thread alone."""

    def __init__(self, recorder: Recorder, server: Server) -> None:
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._recorder = recorder
        self._server = server
        # From the least recently used.
        self._known: OrderedDict[str, Conversation] = OrderedDict()
        self._in_use: Counter[Conversation] = Counter()
        self._resumed: Counter[Conversation] = Counter()

    @contextmanager
    def using(self, session_id: str | None, *, resuming: bool) -> Iterator[Conversation]:
        """A request outside any session is a conversation of its own."""
        known = self._known.get(_name_of(session_id)) if session_id else None
        conversation = known or Conversation(self._recorder, self._server)
        if session_id:
            self.remember(conversation, session_id)
        counts = (self._in_use, self._resumed) if resuming else (self._in_use,)
        for count in counts:
            count[conversation] += 1
        try:
            yield conversation
        finally:
            for count in counts:
                count[conversation] -= 1
                if not count[conversation]:
                    del count[conversation]

    def remember(self, conversation: Conversation, session_id: str) -> None:
        name = conversation.session = _name_of(session_id)
        self._known.setdefault(name, conversation)
        self._known.move_to_end(name)
        if len(self._known) > MAX_IDLE_SESSIONS:
            for oldest, one in self._known.items():
                if one is not conversation and one not in self._in_use and not one.has_open_calls:
                    del self._known[oldest]
                    break

    def await_resumption(self, conversation: Conversation, calls: list[OpenCall]) -> None:
        """Keep calls open whose stream has ended, while the client may still fetch the rest."""
        loop = asyncio.get_running_loop()

        def expire() -> None:
            if conversation in self._resumed:
                loop.call_later(RESUME_WAIT_S, expire)
            else:
                loop.run_in_executor(None, conversation.give_up, NO_ANSWER, calls)

        loop.call_later(RESUME_WAIT_S, expire)

    async def stop(self) -> None:
        """Give open calls a moment to be answered. A standing stream would never end by itself."""

        async def is_quiet() -> bool:
            return not any(conversation.has_open_calls for conversation in self._in_use)

        try:
            await eventually(is_quiet, _LAST_ANSWERS_S)
        finally:
            for conversation in {*self._known.values(), *self._in_use}:
                conversation.give_up(PROXY_STOPPED)
            self.stopped.set_result(None)


def _name_of(session_id: str) -> str:
    """Whoever knows a session's id can often act in it, so the record has only a digest."""
    return hashlib.sha256(session_id.encode()).hexdigest()[:16]
