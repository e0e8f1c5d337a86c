"""The proxy's baseline: its server and its upstream connections, and nothing else."""

import asyncio
import sys

import uvloop
from starlette.types import Receive, Scope, Send

from bitexact_collector.proxy.upstreams import Upstreams
from bitexact_runtime.http import LOOPBACK, listen, serving, url_of


async def _serve(upstream: str) -> None:
    upstreams = Upstreams()

    async def pass_through(scope: Scope, receive: Receive, send: Send) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message["more_body"]
        headers = [(n.decode(), v.decode()) for n, v in scope["headers"] if n != b"host"]
        async with upstreams.exchange("POST", upstream + scope["path"], headers, body) as response:
            await send(
                {"type": "http.response.start", "status": 200, "headers": response.headers.raw}
            )
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    with listen(LOOPBACK, 0) as listener:
        async with serving(pass_through, listener, as_proxy=True):
            print(url_of(listener), flush=True)
            await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
