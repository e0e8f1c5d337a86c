"""Getting a replay's answers to a client on Streamable HTTP."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.responses import Response
from starlette.types import Message, Receive, Send

from bitexact_cli.mcp_proxy.framing import Gathering
from bitexact_cli.mcp_proxy.messages import messages_in
from bitexact_cli.mcp_proxy.screen import Screen, Screened
from bitexact_runtime.tasks import eventually

_EVENT_STREAM = "text/event-stream"


async def answer(
    screen: Screen, screened: Screened, stopped: asyncio.Future[None], receive: Receive, send: Send
) -> None:
    """Answer a request of which the server gets nothing."""
    if not screened.held:
        status = HTTPStatus.OK if screened.answers else HTTPStatus.ACCEPTED
        reply = Response(screened.reply, status, media_type="application/json")
        await reply({"type": "http"}, receive, send)
        return
    joined = Joined(screen, screened, stopped, receive, send)
    await joined.begin(MutableHeaders())
    await joined.finish()


class Joined:
    """Takes the server's reply to the rest of a batch, and makes one stream of it and ours."""

    def __init__(
        self,
        screen: Screen,
        screened: Screened,
        stopped: asyncio.Future[None],
        receive: Receive,
        send: Send,
    ) -> None:
        self._screen, self._screened, self._stopped = screen, screened, stopped
        self._receive, self._send = receive, send
        self._body: Gathering | None = None
        self._has_begun = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(raw=[(n.lower(), v) for n, v in message["headers"]])
            if not headers.get("content-type", "").lower().startswith(_EVENT_STREAM):
                self._body = Gathering()
            await self.begin(headers)
        elif self._body is None:
            await self._write(message["body"])
        else:
            self._body.add(message["body"])

    async def begin(self, headers: MutableHeaders) -> None:
        self._has_begun = True
        del headers["content-length"]
        headers["content-type"] = _EVENT_STREAM
        start = {"type": "http.response.start", "status": HTTPStatus.OK, "headers": headers.raw}
        await self._send(start)
        for each in self._screened.answers:
            await self._event(json.dumps(each).encode())

    async def finish(self) -> None:
        if not self._has_begun:  # The client has left.
            return
        frame = self._body.frame() if self._body else b""
        for each in (messages_in(frame) if isinstance(frame, bytes) else None) or ():
            await self._event(json.dumps(each).encode())
        await self._wait_to_be_given_up()
        await self._send({"type": "http.response.body"})

    async def _wait_to_be_given_up(self) -> None:
        left = asyncio.ensure_future(self._receive())
        try:
            for held in self._screened.held:

                async def is_over(is_cancelled: Callable[[], bool] = held.cancelled.is_set) -> bool:
                    return left.done() or self._stopped.done() or is_cancelled()

                if not await eventually(is_over, held.served.patience_s):
                    await self._event(await asyncio.to_thread(self._screen.release, held))
        finally:
            left.cancel()

    async def _event(self, data: bytes) -> None:
        await self._write(b"event: message\ndata: %b\n\n" % data)

    async def _write(self, content: bytes) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": True})
