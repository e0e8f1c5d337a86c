"""The collector's door: `POST /v1/events`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from bitexact_collector.intake import Intake
from bitexact_collector.spool import SpoolUnavailableError
from bitexact_protocol.limits import MIB
from bitexact_runtime.probes import Check, service_app

MAX_BODY_BYTES = 64 * MIB
MAX_HELD_BYTES = 80 * MIB
# Each line becomes an entry, so a body of short junk lines must not become millions.
MAX_LINES = 65_536

_PROBLEMS_ANSWERED = 20


def collector_app(accept: Callable[[bytes], Awaitable[Intake]], has_room: Check) -> FastAPI:
    # The bus is no part of readiness: the spool is there so that agents never wait on it.
    app = service_app("BitExact collector", {"spool": has_room})
    bodies = _Bodies()

    @app.post("/v1/events")
    async def post_events(request: Request) -> Response:
        if "origin" in request.headers:
            # Any page that the user opens can make a browser post to a loopback port.
            raise HTTPException(403, "web pages may not record events")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "send the events without a content encoding")
        async with bodies.read(request) as body:
            if body.count(b"\n") > MAX_LINES:
                raise HTTPException(413, f"a request holds at most {MAX_LINES} lines")
            try:
                intake = await accept(body)
            except SpoolUnavailableError as error:
                raise _try_again(str(error)) from None
        answer = {
            "accepted": len(intake.events) - len(intake.problems),
            "replaced": len(intake.problems),
            "problems": intake.problems[:_PROBLEMS_ANSWERED],
        }
        return Response(msgspec.json.encode(answer), media_type="application/json")

    return app


class _Bodies:
    """Reads requests, within one budget for all that are in memory at once."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        too_large = HTTPException(413, f"a request holds at most {MAX_BODY_BYTES} bytes")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                size += len(chunk)
                self._held += len(chunk)
                if size > MAX_BODY_BYTES:
                    raise too_large
                if self._held > MAX_HELD_BYTES:
                    raise _try_again("the collector is busy with other requests")
                chunks.append(chunk)
            body = b"".join(chunks)
            chunks.clear()
            yield body
        except ClientDisconnect:
            raise HTTPException(400, "the request was cut short") from None
        finally:
            self._held -= size


def _try_again(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})
