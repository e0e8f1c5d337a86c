"""`wrap_session`: each `call_tool` of an MCP client as an observed `tool_call`."""

from __future__ import annotations

import json
from time import perf_counter_ns, time_ns
from typing import Any

from bitexact import _events as events
from bitexact._context import Scope
from bitexact._describe import message_of
from bitexact._guard import contain, find_scope
from bitexact._mcp import entries
from bitexact._mcp.entries import Entry
from bitexact._sightings import PROXY, TOOL, WRAPPER, Call, Sighting
from bitexact._values import encode
from bitexact._watched_call import NO_RESULT, WatchedCall
from bitexact._wrapping import wrap

WHERE = "wrap_session"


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
        return wrap(found, _begin) if name == "call_tool" else found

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


def _begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _SessionCall | None:
    given = {**dict(zip(("name", "arguments"), args, strict=False)), **kwargs}
    tool = given.get("name")
    where = f"{WHERE}:{tool}" if isinstance(tool, str) else WHERE
    scope = find_scope(where)
    if scope is None:
        return None
    try:
        arguments = given.get("arguments")
        responses = given.get("input_responses")
        if isinstance(responses, dict):
            responses = {name: _wire_form(response) for name, response in responses.items()}
        text = encode({} if arguments is None else arguments)
        asked = entries.asked(tool, text, responses, given.get("request_state"))
        return _SessionCall(scope, where, asked)
    except Exception as error:
        contain(error, scope[0], where)
        return None


class _SessionCall(WatchedCall):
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
        if self._recording.sightings.cancels(call, WHERE, WRAPPER):
            return
        entry = self._asked.plus(_outcome(result, error)).plus(duration)
        head = events.head(
            "tool_call", events.OBSERVED, entry.meta, frame=self._frame, within=self._within
        )
        try:
            self._recording.record(head, entry.fields, self._where)
        finally:  # Strict mode raises for an oversize value after the entry is written.
            self._note_sighting(call._replace(args=None))

    def _note_sighting(self, call: Call) -> None:
        sightings, name, args = self._recording.sightings, call.names[0], self._asked.fields["args"]
        if self._within is None:
            sightings.saw_tool(WRAPPER, self._since_ns, name, args)
            return
        # A recorded function that only forwards here yields to this entry, as it would to a
        # proxy's. Other calls of a wrapped session must not, so their claim is taken already.
        sighting = Sighting(PROXY, self._since_ns, name, args)
        sighting.claimants[WHERE] = call
        sightings.tools.append(sighting)
        sightings.has_proxied_tools = True


def _outcome(result: object, error: BaseException | None) -> Entry:
    if error is not None:
        sent = _wire_form(getattr(error, "error", None))
        is_json_rpc = isinstance(sent, dict) and "code" in sent
        members = sent if is_json_rpc else {}
        return entries.failed(type(error).__name__, {**members, "message": message_of(error)})
    if result is NO_RESULT:
        return Entry({"unfinished": True}, {})
    result_class = Entry({"result_class": events.label(type(result).__name__)}, {})
    return entries.answered(_wire_form(result)).plus(result_class)


def _wire_form(value: Any) -> Any:
    """A member that is unset was not on the wire, whatever default its model gives it."""
    if not hasattr(type(value), "model_dump"):
        return value
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
