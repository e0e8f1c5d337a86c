"""`wrap_session`: each `call_tool` of an MCP client as an observed `tool_call`."""

from __future__ import annotations

import json
from functools import partial
from time import perf_counter_ns, time_ns
from typing import Any

from bitexact import _events as events
from bitexact._context import ACTIVE, OPEN, Scope
from bitexact._describe import message_of
from bitexact._guard import contain, find_scope
from bitexact._mcp import entries
from bitexact._mcp.entries import Entry
from bitexact._settings import current_player
from bitexact._sightings import SESSION, TOOL, WRAPPER, Call
from bitexact._type_marks import lineage_of
from bitexact._values import encode
from bitexact._watched_call import NO_RESULT, WatchedCall
from bitexact._wrapping import wrap

WHERE = "wrap_session"

_POSITIONAL = ("name", "arguments", "read_timeout_seconds")


class RecordedSession:
    """Stands for a session in everything but `call_tool`, and `isinstance` takes it for one."""

    __slots__ = ("__weakref__", "__wrapped__")
    __wrapped__: Any

    def __init__(self, session: object) -> None:
        object.__setattr__(self, "__wrapped__", session)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return wrap(found, partial(_begin, self.__wrapped__)) if name == "call_tool" else found

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[object]]:
        return RecordedSession, (self.__wrapped__,)

    async def __aenter__(self) -> Any:
        entered = await self.__wrapped__.__aenter__()
        return self if entered is self.__wrapped__ else entered

    async def __aexit__(self, *exception: object) -> Any:
        return await self.__wrapped__.__aexit__(*exception)


def _begin(session: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> SessionCall | None:
    given = {**dict(zip(_POSITIONAL, args, strict=False)), **kwargs}
    tool = given.get("name")
    where = f"{WHERE}:{tool}" if isinstance(tool, str) else WHERE
    active = ACTIVE.get()
    if not (active and active[0].opened) and (player := current_player()):
        player.check_stray(where, beside_a_run=bool(OPEN))
    scope = find_scope(where)
    if scope is None:
        return None
    if scope[0].player:  # With no guard, since a failure must not let the call reach the server.
        from bitexact._replay.mcp_session import ReplayedSessionCall

        return ReplayedSessionCall(scope, where, _asked(given), session, given)
    try:
        return SessionCall(scope, where, _asked(given))
    except Exception as error:
        contain(error, scope[0], where)
        return None


def _asked(given: dict[str, Any]) -> Entry:
    arguments, responses = given.get("arguments"), given.get("input_responses")
    if isinstance(responses, dict):
        responses = {name: _wire_form(response) for name, response in responses.items()}
    text = encode({} if arguments is None else arguments)
    return entries.asked(given.get("name"), text, responses, given.get("request_state"))


class SessionCall(WatchedCall):
    __slots__ = ("_asked", "_frame", "_since_ns")

    def __init__(self, scope: Scope, where: str, asked: Entry) -> None:
        super().__init__(scope, where)
        self._asked = asked
        self._frame = self._recording.new_frame()
        self.scope = (self._recording, self._frame)

    def started(self) -> None:
        self._since_ns = time_ns()
        super().started()

    def _record(self, result: object, error: BaseException | None) -> None:
        duration = Entry({"duration_us": (perf_counter_ns() - self._started_ns) // 1000}, {})
        args = self._asked.fields["args"]
        plain_args = json.loads(args) if isinstance(args, bytes) else None
        call = Call(TOOL, self._since_ns, names=(self._asked.sighted_as,), args=plain_args)
        if self._recording.sightings.cancels(call, WHERE, SESSION):
            return
        entry = self._asked.plus(_outcome(result, error)).plus(duration)
        head = events.head(
            "tool_call", events.OBSERVED, entry.meta, frame=self._frame, within=self._within
        )
        try:
            self._recording.record(head, entry.fields, self._where)
        finally:  # Strict mode raises for an oversize value after the entry is written.
            self._note_sighting(self._since_ns)

    def _note_sighting(self, since_ns: int) -> None:
        rank = WRAPPER if self._within is None else SESSION
        name, args = self._asked.sighted_as, self._asked.fields["args"]
        self._recording.sightings.saw_tool(rank, since_ns, name, args)


def _outcome(result: object, error: BaseException | None) -> Entry:
    if error is not None:
        sent = _wire_form(getattr(error, "error", None))
        is_json_rpc = isinstance(sent, dict) and "code" in sent
        members = {**(sent if is_json_rpc else {}), "message": message_of(error)}
        lineage = None if is_json_rpc else lineage_of(error)
        return entries.failed(type(error).__name__, members, error_classes=lineage)
    if result is NO_RESULT:
        return Entry({"unfinished": True}, {})
    result_class = Entry({"result_class": events.label(type(result).__name__)}, {})
    return entries.answered(_wire_form(result)).plus(result_class)


def _wire_form(value: Any) -> Any:
    """A member that is unset was not on the wire, whatever default its model gives it."""
    if not hasattr(type(value), "model_dump"):
        return value
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
