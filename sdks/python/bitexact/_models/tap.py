"""Recording the calls of an httpx or httpx2 client where they leave it.

The tap changes nothing about a request but its run's name, so the client's own host, signing,
certificates, proxy and pool still apply. It runs in the caller's context, and knows the frame.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from bitexact import _secrets
from bitexact._context import ACTIVE, OPEN, frame_in
from bitexact._events import VIA_PROXY
from bitexact._guard import find_scope, guarded
from bitexact._models import credentials
from bitexact._models.call import ModelCall, exact_name
from bitexact._models.forwarding import RUN_HEADER
from bitexact._models.observation import WHERE, Decoder
from bitexact._recording import Recording
from bitexact._settings import current_player


def tapped(http_client: Any, run: Recording | None) -> Any:
    """Return a stand-in for a client that shares all its state, and records what it sends.

    A call goes to the run that it carries. With none it goes to `run`, unless another is open.
    """
    inner = getattr(http_client, "_bitexact_inner", http_client)
    client_type: Any = type(inner)
    tap: Any = object.__new__(_tap_type(client_type))
    tap.__dict__ = inner.__dict__
    tap._bitexact_inner = inner
    tap._bitexact_run = run
    return tap


@functools.cache
def _tap_type(client_type: Any) -> type:
    members = {
        "__slots__": ("_bitexact_inner", "_bitexact_run"),
        "__del__": lambda _: None,  # The providers' clients close the shared pool here.
        "send": _send_async if inspect.iscoroutinefunction(client_type.send) else _send,
    }
    return type(client_type.__name__, (client_type,), members)


def _send(tap: Any, request: Any, **options: Any) -> Any:
    if _is_relayed(request):
        return tap._bitexact_inner.send(request, **options)
    recording = _run_of(tap._bitexact_run)
    if player := recording.player if recording else current_player():
        from bitexact._replay import transport

        request.read()
        wanted = transport.reply_to(request, recording, player)
        if isinstance(wanted, transport.Reply):
            return transport.response_to(request, wanted, stream=options.get("stream", False))
        request = transport.to_send(request, wanted)
    call = _begin(recording, request)
    try:
        response = tap._bitexact_inner.send(request, **options)
    except BaseException as error:
        if call:
            call.failed(error)
        raise
    return _watch(call, response) if call else response


async def _send_async(tap: Any, request: Any, **options: Any) -> Any:
    if _is_relayed(request):
        return await tap._bitexact_inner.send(request, **options)
    recording = _run_of(tap._bitexact_run)
    if player := recording.player if recording else current_player():
        from bitexact._replay import transport

        await request.aread()
        wanted = transport.reply_to(request, recording, player)
        if isinstance(wanted, transport.Reply):
            stream = options.get("stream", False)
            return await transport.async_response_to(request, wanted, stream=stream)
        request = transport.to_send(request, wanted)
    call = _begin(recording, request)
    try:
        response = await tap._bitexact_inner.send(request, **options)
    except BaseException as error:
        if call:
            call.failed(error)
        raise
    return _watch(call, response) if call else response


def _is_relayed(request: Any) -> bool:
    relay = sys.modules.get("bitexact._models.endpoint")
    return bool(relay and relay.is_relayed(str(request.url)))


def _run_of(bound: Recording | None) -> Recording | None:
    if bound and ACTIVE.get() is None and _is_alone(bound):
        return bound
    scope = find_scope(WHERE, VIA_PROXY)
    return scope[0] if scope else None


def _begin(recording: Recording | None, request: Any) -> ModelCall | None:
    if recording is None:
        with suppress(Exception):  # Unrecorded, but its error may yet be raised in a run.
            _secrets.remember(
                credentials.secrets_in(str(request.url), request.headers.multi_items())
            )
        return None
    with guarded(recording, WHERE, VIA_PROXY):
        if name := exact_name(recording, request.headers.multi_items()):
            request.headers[RUN_HEADER] = name
        headers = request.headers.multi_items()
        call = ModelCall(recording, frame_in(recording), request.method, str(request.url), headers)
        if (content := _content_if_read(request)) is not None:
            call.request.add(content)
        else:  # An upload, which is read only as it is sent.
            request.stream = _tee(request, _Upload(call))
        return call
    return None


def _is_alone(recording: Recording) -> bool:
    """Clients are cached and shared, so beside another run a call could be either's."""
    return all(other.exec == recording.exec for other in list(OPEN))


def _watch(call: ModelCall, response: Any) -> Any:
    with guarded(call.recording, WHERE, VIA_PROXY):
        if (content := _content_if_read(response)) is not None:
            call.answered(response.status_code, response.headers, None)
            call.received(content)
            call.completed()
        else:
            call.answered(response.status_code, response.headers, _decoder(response))
            response.stream = _tee(response, call)
    return response


def _content_if_read(message: Any) -> bytes | None:
    try:
        content: bytes = message.content
    except RuntimeError:  # Both packages' RequestNotRead and ResponseNotRead.
        return None
    return content


def _decoder(response: Any) -> Decoder:
    """Borrow the client's decoders, since it asked for whichever encodings they know."""
    response_type = type(response)
    headers = {"content-encoding": response.headers.get("content-encoding", "identity")}
    return lambda body: bytes(response_type(200, headers=headers, content=body).content)


class _Upload:
    """Takes the place of a call in a tee, to note a request's body rather than a response's."""

    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._is_noted = False  # A redirect or a challenge sends the body again.

    def received(self, chunk: bytes) -> None:
        if not self._is_noted:
            self._call.request.add(chunk)

    def completed(self) -> None:
        self._is_noted = True

    def failed(self, error: BaseException) -> None:
        """`send` raises it too."""

    def abandoned(self) -> None:
        """`send` says how the call ended."""


class _Tee:
    def __init__(self, stream: Any, listener: ModelCall | _Upload) -> None:
        self._stream = stream
        self._listener = listener

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._listener.received(chunk)
                yield chunk
        except BaseException as error:
            self._stopped(error)
            raise
        self._listener.completed()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._listener.received(chunk)
                yield chunk
        except BaseException as error:
            self._stopped(error)
            raise
        self._listener.completed()

    def close(self) -> None:
        self._stream.close()
        self._listener.abandoned()

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._listener.abandoned()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit):
            self._listener.abandoned()
        else:
            self._listener.failed(error)


def _tee(message: Any, listener: ModelCall | _Upload) -> _Tee:
    stream = message.stream
    bases = [c for c in type(stream).__mro__ if c.__name__ in ("SyncByteStream", "AsyncByteStream")]
    tee: _Tee = _tee_type(*bases)(stream, listener)
    return tee


@functools.cache
def _tee_type(*stream_types: type) -> type:
    """The client checks that a stream is of its own package's type."""
    return type("Tee", (_Tee, *stream_types), {})
