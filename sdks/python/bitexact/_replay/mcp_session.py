"""A wrapped session's call in a replay: it gives what it gave live, and no server hears of it."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from time import time_ns
from typing import Any, NoReturn, cast

from bitexact._context import Scope
from bitexact._mcp.entries import Entry
from bitexact._mcp.session import WHERE, SessionCall
from bitexact._replay import mcp_answers as answers
from bitexact._replay.errors import error_from, name_and_message
from bitexact._replay.player import Live, Player, Served
from bitexact._replay.rebuild import NotRebuilt
from bitexact._sightings import TOOL
from bitexact._values import encode

_ALLOWS_ROUNDS = "allow_input_required"
_SUBCLASSES = ("ConnectionClosedError", "RequestTimeoutError", "SessionNotFoundError")
_TIMED_OUT = {"code": -32001, "message": "Request 'tools/call' timed out"}


class ReplayedSessionCall(SessionCall):
    """It asks the player as it starts. One that is told to go live is an ordinary call."""

    __slots__ = ("_given", "_has_asked", "_player", "_session", "instead")

    def __init__(
        self, scope: Scope, where: str, asked: Entry, session: Any, given: Mapping[str, Any]
    ) -> None:
        super().__init__(scope, where, asked)
        self._player = cast(Player, scope[0].player)
        self._session = session
        self._given = given
        self._has_asked = False
        self.instead = None

    def started(self) -> None:
        if not self._has_asked:
            self._has_asked = True
            answer = self._ask()
            # The proxy has an entry for each round of a call that a `Client` repeats by itself.
            while self._is_a_round(answer) and not _takes(self._session.call_tool, _ALLOWS_ROUNDS):
                answer = self._ask()
            if isinstance(answer, Served):
                self.instead = lambda _form: self._awaited(answer)
                self._note_sighting(time_ns())
        if self.instead is None:
            super().started()

    def _ask(self) -> Served | Live:
        tool, args = str(self._asked.meta["tool"]), self._asked.fields["args"]
        more = {}
        # The proxy has a date or a model among the arguments as the client sent it.
        with suppress(Exception):
            convert = sys.modules["pydantic_core"].to_jsonable_python
            sent = encode(convert(self._given.get("arguments") or {}, exclude_none=True))
            if isinstance(sent, bytes) and sent != args:
                more["as_sent"] = json.loads(sent)
        return self._player.ask(TOOL, tool, args, via=WHERE, **more)

    def _is_a_round(self, answer: Served | Live) -> bool:
        meta = answer.meta if isinstance(answer, Served) else {}
        return "mcp" in meta and meta.get("input_required") is True

    async def _awaited(self, served: Served) -> Any:
        try:
            if answers.was_given_up(served):
                await self._wait_to_give_up(served)
            self._raise_any_failure(served)
            result = _typed(answers.result_of(served))
        except NotRebuilt as error:
            raise self._player.cannot_serve(served, str(error)) from None
        if self._is_a_round(served) and not self._given.get(_ALLOWS_ROUNDS):
            raise RuntimeError(f"the server asked for input; pass {_ALLOWS_ROUNDS}=True to get it")
        return result

    async def _wait_to_give_up(self, served: Served) -> NoReturn:
        """To the proxy, a call that timed out is one that was cancelled."""
        timeout_s = min(_timeout_s(self._session, self._given), served.patience_s)
        await _loaded("anyio").sleep(timeout_s)
        if timeout_s < served.patience_s:
            raise _mcp_error("RequestTimeoutError", _TIMED_OUT)
        raise NotRebuilt(answers.WAITS_IN_VAIN)

    def _raise_any_failure(self, served: Served) -> None:
        name, _ = name_and_message(served.fields.get("error"))
        if error := answers.error_of(served):
            has_closed = error is answers.CONNECTION_CLOSED
            raise _mcp_error("ConnectionClosedError" if has_closed else name, error)
        if "error" in served.fields:
            raise error_from(served, self._session.call_tool, self._player)


def _takes(function: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def _timeout_s(session: Any, given: Mapping[str, Any]) -> float:
    for timeout in (
        given.get("read_timeout_seconds"),
        getattr(session, "read_timeout_seconds", None),
        getattr(session, "_session_read_timeout_seconds", None),
    ):
        if timeout is not None:
            return timeout.total_seconds() if isinstance(timeout, timedelta) else float(timeout)
    return float("inf")


def _typed(result: Any) -> Any:
    state = result.get("resultType") if isinstance(result, dict) else None
    if state not in (None, "complete", "input_required"):
        raise NotRebuilt("its result is an extension's, and not MCP's own")
    name = "InputRequiredResult" if state == "input_required" else "CallToolResult"
    try:
        return getattr(_loaded("mcp.types"), name).model_validate(result)
    except (AttributeError, ValueError):
        raise NotRebuilt(f"its result is no {name} to this release of mcp") from None


def _mcp_error(name: str, error: Mapping[str, Any]) -> Exception:
    module = _loaded("mcp.shared.exceptions")
    try:
        sent = _loaded("mcp.types").ErrorData.model_validate(error)
    except ValueError:
        raise NotRebuilt("its error is not one that JSON-RPC allows") from None
    base = vars(module).get("MCPError")
    if base is None:  # mcp 1.x
        return cast(Exception, module.McpError(sent))
    kind = vars(module)[name] if name in _SUBCLASSES and name in vars(module) else base
    return cast(Exception, kind(sent.code, sent.message, sent.data))


def _loaded(module: str) -> Any:
    """A record never causes an import."""
    if module not in sys.modules:
        raise NotRebuilt(f"the agent has not loaded {module}")
    return sys.modules[module]
