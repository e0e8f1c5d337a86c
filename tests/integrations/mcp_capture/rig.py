"""The real client's ways to the real server."""

import asyncio
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from mcp import StdioServerParameters
from mcp.server.streamable_http import EventMessage, EventStore
from mcp_types import ElicitResult

import bitexact
from bitexact_runtime.http import listen, url_of
from tests.integrations.mcp_capture.server import claims_server

SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]


def through_the_proxy():
    arguments = ["mcp-proxy", "--", *SERVER]
    return StdioServerParameters(command="bitexact", args=arguments, env=bitexact.mcp.proxy_env())


async def approve(_context, _params):
    return ElicitResult(action="accept", content={"approved": True})


async def cancel_a_call(session, **options):
    """Cancel `hangs` once the server is known to be running it."""
    running = asyncio.Event()

    async def on_progress(*_):
        running.set()

    task = asyncio.create_task(session.call_tool("hangs", progress_callback=on_progress, **options))
    await running.wait()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


class RememberedEvents(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream_id == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


@contextmanager
def http_server(seen=None, **options):
    """Yield the server's address. `seen` is given the method of each request."""
    app = claims_server().streamable_http_app(**options)

    async def noting(scope, receive, send):
        if seen is not None and scope["type"] == "http":
            seen.append(scope["method"])
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(noting, log_config=None, timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"{url_of(listener)}/mcp"
        finally:
            server.should_exit = True
            thread.join()
