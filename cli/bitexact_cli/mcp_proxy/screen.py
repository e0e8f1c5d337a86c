"""Taking the tool calls out of what a client sends, and getting their answers from a player."""

import json
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from bitexact._errors import ReplayError
from bitexact._mcp.entries import RUN_KEY, VIA_MCP_PROXY, Entry, proxied_where
from bitexact._replay import mcp_answers
from bitexact._replay.player import Player, Served
from bitexact._replay.rebuild import NotRebuilt
from bitexact._sightings import TOOL
from bitexact._values import UNMEASURED, Oversize
from bitexact_cli.mcp_proxy.framing import MAX_MESSAGE_BYTES, Frame
from bitexact_cli.mcp_proxy.messages import (
    CANCEL,
    TOOL_CALL,
    Message,
    asked_in,
    id_of,
    member,
    mentions_a_call,
    messages_in,
    refusal,
)
from bitexact_cli.mcp_proxy.recorder import Recorder

_UNREADABLE_CALL = Entry({"tool": "(an unreadable call)"}, {"args": UNMEASURED})
_NOT_READ = f"a replay passes on only JSON of up to {MAX_MESSAGE_BYTES >> 20} MiB that it can read"


@dataclass(eq=False)
class Held:
    """A call that its client gave up on. It has no answer while the client may do so again."""

    id: Any
    served: Served
    cancelled: Event = field(default_factory=Event)


@dataclass
class Screened:
    # What the server may have.
    onward: bytes = b""
    answers: list[Message] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    is_batch: bool = False

    @property
    def reply(self) -> bytes:
        if not self.answers:
            return b""
        return json.dumps(self.answers if self.is_batch else self.answers[0]).encode()


class Screen:
    """Safe under threads. A call goes on to the server only if the player says so."""

    def __init__(self, player: Player, recorder: Recorder, *, needs_a_run: bool) -> None:
        self._player = player
        self._recorder = recorder
        self._needs_a_run = needs_a_run
        # By session and id.
        self._held: dict[tuple[object, object], Held] = {}

    def sift(self, frame: Frame, run: str | None = None, session: str | None = None) -> Screened:
        """`run` and `session` came beside the frame."""
        messages = messages_in(frame)
        if messages is None or not isinstance(frame, bytes) or not _is_whole(messages):
            return self._unreadable(frame, messages)
        screened = Screened(is_batch=frame.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["))
        rest = [each for each in messages if not self._takes(each, screened, run, session)]
        if rest:  # Written afresh, so that the server reads nothing in it that we did not.
            screened.onward = json.dumps(rest if screened.is_batch else rest[0]).encode()
        return screened

    def refuse_compressed(self) -> Screened:
        return Screened(answers=[refusal(None, self._tell_of(_UNREADABLE_CALL) or _NOT_READ)])

    def release(self, held: Held) -> bytes:
        """Return the answer for a client that outwaited its recorded self."""
        try:
            raise self._player.cannot_serve(held.served, mcp_answers.WAITS_IN_VAIN)
        except ReplayError as error:
            return json.dumps(refusal(held.id, str(error))).encode()

    def _takes(
        self, message: Message, screened: Screened, run: str | None, session: str | None
    ) -> bool:
        method, params = message.get("method"), message.get("params")
        if method == CANCEL:
            if held := self._held.pop((session, id_of(member(params, "requestId"))), None):
                held.cancelled.set()
            return False
        if method != TOOL_CALL:
            return False
        request_id = message.get("id")
        try:
            served = self._ask(asked_in(params), run, member(params, "_meta", RUN_KEY))
            if served is None:
                return False
            if request_id is None:  # A notification gets no answer.
                return True
            if mcp_answers.was_given_up(served):
                held = self._held[session, id_of(request_id)] = Held(request_id, served)
                screened.held.append(held)
            else:
                screened.answers.append(self._answer(request_id, served))
        except ReplayError as error:
            screened.answers.append(refusal(request_id, str(error)))
        return True

    def _ask(self, asked: Entry, in_header: str | None, in_meta: object) -> Served | None:
        """None means that the call is to be made."""
        target = self._recorder.target(in_header, in_meta)
        if target is None and self._needs_a_run:
            self._player.check_stray(proxied_where(asked), beside_a_run=False)
            return None
        tool, args = str(asked.meta["tool"]), asked.fields["args"]
        answer = self._player.ask(TOOL, tool, args, via=VIA_MCP_PROXY, run=target and target.run)
        if isinstance(answer, Served):
            self._recorder.served(asked)
            return answer
        if target and answer.run:
            self._recorder.redirect(target.run, answer.run)
        return None

    def _answer(self, request_id: object, served: Served) -> Message:
        try:
            error = mcp_answers.error_of(served)
            outcome = {"error": error} if error else {"result": mcp_answers.result_of(served)}
        except NotRebuilt as problem:
            raise self._player.cannot_serve(served, str(problem)) from None
        return {"jsonrpc": "2.0", "id": request_id, **outcome}

    def _unreadable(self, frame: Frame, outline: list[Message] | None) -> Screened:
        """The server might find a call in it, so it never goes on."""
        if isinstance(frame, bytes) and not frame.strip():
            return Screened()
        message, problem = outline[0] if outline else {}, None
        if message.get("method") == TOOL_CALL:
            problem = self._tell_of(asked_in(message.get("params")))
        elif mentions_a_call(frame):
            problem = self._tell_of(_UNREADABLE_CALL)
        request_id = message.get("id") if "method" in message else None
        return Screened(answers=[refusal(request_id, problem or _NOT_READ)])

    def _tell_of(self, asked: Entry) -> str | None:
        """Have the player count a call that cannot be read whole, and return its objection."""
        try:
            self._player.ask(TOOL, str(asked.meta["tool"]), UNMEASURED, via=VIA_MCP_PROXY)
        except ReplayError as error:
            return str(error)
        return None


def _is_whole(messages: list[Message]) -> bool:
    large = (each.get(name) for each in messages for name in ("params", "result", "error"))
    return not any(isinstance(member(part, "arguments") or part, Oversize) for part in large)
