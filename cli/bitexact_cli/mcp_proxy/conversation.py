"""Following one MCP connection: which tool calls are open, and how each of them ends."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from threading import Lock
from time import perf_counter_ns
from typing import NamedTuple

from bitexact._events import label
from bitexact._mcp import entries
from bitexact._mcp.entries import RUN_KEY, Entry
from bitexact._mcp.handover import is_exact_integer
from bitexact._values import Oversize
from bitexact_cli.mcp_proxy.framing import Frame
from bitexact_cli.mcp_proxy.messages import (
    CANCEL,
    TOOL_CALL,
    Message,
    asked_in,
    id_of,
    member,
    mentions_a_call,
    messages_in,
)
from bitexact_cli.mcp_proxy.recorder import Recorder, Ticket

MAX_OPEN_CALLS = 4096

_RESERVED = "io.modelcontextprotocol/"
_HANDSHAKES = ("initialize", "server/discover")


class Unanswered(NamedTuple):
    """Why a call ended with no answer from the server."""

    cause: str
    message: str
    http_status: int | None = None


CANCELLED = Unanswered("cancelled", "the client cancelled the call")
CLIENT_LEFT = Unanswered("client_left", "the client left before the server answered")
SERVER_LEFT = Unanswered("server_left", "the server left before it answered")
PROXY_STOPPED = Unanswered("proxy_stopped", "the proxy was stopped before the server answered")
NO_ANSWER = Unanswered("no_answer", "the server did not answer")
_TOO_MANY = Unanswered("no_answer", f"still unanswered with {MAX_OPEN_CALLS} later calls open")


@dataclass
class Server:
    """It goes by its command or host until it gives its own name."""

    name: str
    transport: str


@dataclass(eq=False)
class OpenCall:
    id: object
    ticket: Ticket
    asked: Entry
    protocol_version: str | None
    started_ns: int = field(default_factory=perf_counter_ns)


class Conversation:
    """Safe under threads. Each method returns once what it saw is recorded, and never raises."""

    def __init__(self, recorder: Recorder, server: Server, session: str | None = None) -> None:
        self.session = session
        self._recorder = recorder
        self._server = server
        self._lock = Lock()
        self._negotiated: str | None = None
        self._handshake_id: object = None
        # By id, oldest first. A list, since a careless client may use an id twice.
        self._open: OrderedDict[object, list[OpenCall]] = OrderedDict()
        self._open_count = 0
        self._given_up: OrderedDict[object, Ticket] = OrderedDict()

    @property
    def has_open_calls(self) -> bool:
        return bool(self._open)

    def from_client(
        self, frame: Frame, run: str | None = None, protocol_version: str | None = None
    ) -> list[OpenCall]:
        """Return the calls that this opens. `run` and `protocol_version` came beside it."""
        opened = []
        with self._lock, self._recorder.guard(run):
            messages = messages_in(frame)
            if messages is None and mentions_a_call(frame):
                self._recorder.declare_unreadable(run)
            for message in messages or ():
                method = message.get("method")
                if method == TOOL_CALL:
                    opened += self._open_call(message, run, protocol_version)
                elif method == CANCEL:
                    cancelled = self._open.get(id_of(member(message, "params", "requestId")), [])
                    self._give_up(cancelled[:1], CANCELLED)
                elif method in _HANDSHAKES:
                    self._handshake_id = id_of(message.get("id"))
        return opened

    def from_server(self, frame: Frame, in_reply_to: OpenCall | None = None) -> None:
        """On the HTTP response to a single call, an answer is that call's whatever its id."""
        with self._lock, self._recorder.guard(None):
            if not (self._open or self._given_up or self._handshake_id is not None):
                return
            for message in messages_in(frame) or ():
                # The server numbers its own requests, so their ids say nothing of the client's.
                if "method" not in message and ("result" in message or "error" in message):
                    self._take_answer(message, in_reply_to)

    def give_up(self, why: Unanswered, calls: Iterable[OpenCall] | None = None) -> None:
        """Record these calls, or all of them, as unanswered if they are still open."""
        with self._lock:
            everything = (call for same_id in self._open.values() for call in same_id)
            self._give_up(list(everything if calls is None else calls), why)

    def _open_call(
        self, message: Message, run: str | None, protocol_version: str | None
    ) -> list[OpenCall]:
        params, request_id = message.get("params"), id_of(message.get("id"))
        asked = asked_in(params)
        ticket = self._recorder.ticket(run, member(params, "_meta", RUN_KEY), asked)
        if ticket is None:
            return []
        stated = member(params, "_meta", f"{_RESERVED}protocolVersion")
        version = _name(stated) or _name(protocol_version) or self._negotiated
        call = OpenCall(request_id, ticket, asked, version)
        self._recorder.began(ticket, self._entry(call))
        call.started_ns = perf_counter_ns()
        self._given_up.pop(request_id, None)
        self._open.setdefault(request_id, []).append(call)
        self._open_count += 1
        if request_id is None:  # No answer can name it, but a lenient server may still run it.
            self._give_up([call], NO_ANSWER)
        elif self._open_count > MAX_OPEN_CALLS:
            self._give_up(next(iter(self._open.values()))[:1], _TOO_MANY)
        return [call]

    def _take_answer(self, message: Message, in_reply_to: OpenCall | None) -> None:
        request_id = in_reply_to.id if in_reply_to else id_of(message.get("id"))
        if request_id is None:
            return
        result, waiting = message.get("result"), self._open.get(request_id)
        named = member(result, "_meta", f"{_RESERVED}serverInfo", "name")
        if request_id == self._handshake_id:
            self._handshake_id = None
            self._negotiated = _name(member(result, "protocolVersion")) or self._negotiated
            named = named or member(result, "serverInfo", "name")
        self._server.name = _name(named) or self._server.name
        if waiting and (in_reply_to is None or in_reply_to in waiting):
            self._close(in_reply_to or waiting[0], message)
        elif (ticket := self._given_up.pop(request_id, None)) and result is not None:
            self._recorder.declare_late_answer(ticket)

    def _give_up(self, calls: list[OpenCall], why: Unanswered) -> None:
        for call in calls:
            if call in self._open.get(call.id, ()):
                self._close(call, why)
                self._given_up[call.id] = call.ticket
                if len(self._given_up) > MAX_OPEN_CALLS:
                    self._given_up.popitem(last=False)

    def _close(self, call: OpenCall, end: Message | Unanswered) -> None:
        duration = Entry({"duration_us": (perf_counter_ns() - call.started_ns) // 1000}, {})
        self._open[call.id].remove(call)
        self._open_count -= 1
        if not self._open[call.id]:
            del self._open[call.id]
        with self._recorder.guard(call.ticket):
            self._recorder.ended(call.ticket, self._entry(call).plus(_outcome(end)).plus(duration))

    def _entry(self, call: OpenCall) -> Entry:
        is_whole = call.id is None or is_exact_integer(call.id)
        block = {
            "server": label(self._server.name),
            "session": self.session,
            "request_id": call.id if is_whole else label(str(call.id)),
            "protocol_version": call.protocol_version,
            "transport": self._server.transport,
        }
        present = {name: value for name, value in block.items() if value is not None}
        return call.asked.plus(Entry({"mcp": present}, {}))


def _outcome(end: Message | Unanswered) -> Entry:
    if isinstance(end, Unanswered):
        said = {"message": end.message}
        return entries.failed(end.cause, said, unanswered=end.cause, http_status=end.http_status)
    result, error = end.get("result"), end.get("error")
    if isinstance(error, Oversize):
        return Entry({"status": "error"}, {"error": error})
    if error is not None:
        return entries.failed("MCPError", error if isinstance(error, dict) else {"data": error})
    if isinstance(result, Oversize):  # Whether it says `isError` is not known, so it has no status.
        return Entry({}, {"result": result})
    return entries.answered(result)


def _name(value: object) -> str | None:
    return label(value) if isinstance(value, str) and value else None
