"""A replay's answers, in the types of the httpx or httpx2 client that asked."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from functools import cache
from typing import Any

from bitexact._context import OPEN
from bitexact._recording import Recording
from bitexact._replay.models import Reply, Request, reply_in, stray_reply
from bitexact._replay.player import Player

__all__ = ["Reply", "async_response_to", "reply_to", "response_to", "to_send"]


def reply_to(request: Any, recording: Recording | None, player: Player) -> Reply | Request:
    url, body = str(request.url), request.content
    if recording is None:
        return stray_reply(player, beside_a_run=bool(OPEN)) or Request(url, body)
    return reply_in(recording, request.method, url, request.headers.multi_items(), body)


def to_send(request: Any, wanted: Request) -> Any:
    if wanted == (str(request.url), request.content):
        return request
    framing = ("content-length", "transfer-encoding")
    headers = [pair for pair in request.headers.multi_items() if pair[0] not in framing]
    return type(request)(
        request.method,
        wanted.url,
        headers=headers,
        content=wanted.body,
        extensions=request.extensions,
    )


def response_to(request: Any, reply: Reply, *, stream: bool) -> Any:
    response = _response(request, reply)
    if not stream:
        response.read()
    return response


async def async_response_to(request: Any, reply: Reply, *, stream: bool) -> Any:
    if reply.status is None:
        await _wait_to_be_cancelled(reply)
    response = _response(request, reply)
    if not stream:
        await response.aread()
    return response


def _response(request: Any, reply: Reply) -> Any:
    if reply.status is None:
        raise _error(request, reply)
    package = _package_of(request)
    body = _body_type(package.SyncByteStream, package.AsyncByteStream)(request, reply)
    response = package.Response(reply.status, headers=reply.headers, stream=body, request=request)
    response.elapsed = timedelta(0)
    return response


class _Body:
    def __init__(self, request: Any, reply: Reply) -> None:
        self._request = request
        self._reply = reply

    def __iter__(self) -> Iterator[bytes]:
        yield self._reply.body
        if self._reply.break_off:
            raise _error(self._request, self._reply)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._reply.body
        if self._reply.break_off:
            await _wait_to_be_cancelled(self._reply)
            raise _error(self._request, self._reply)


@cache
def _body_type(*stream_types: type) -> type:
    return type("RecordedBody", (_Body, *stream_types), {})


async def _wait_to_be_cancelled(reply: Reply) -> None:
    if reply.break_off and reply.break_off[0] == "CancelledError":
        import asyncio

        await asyncio.sleep(reply.patience_s)


def _error(request: Any, reply: Reply) -> Exception:
    """A proxy that recorded the call may know its failure by another name, or by none."""
    package = _package_of(request)
    name, message = reply.break_off or ("", "")
    kind = vars(package).get(name)
    if not (isinstance(kind, type) and issubclass(kind, package.RequestError)):
        kind = package.ReadTimeout if reply.patience_s else package.ReadError
    error: Exception = kind(message or "the recorded call ends here", request=request)
    return error


def _package_of(request: Any) -> Any:
    return sys.modules[type(request).__module__.partition(".")[0]]
