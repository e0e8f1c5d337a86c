"""The proxy's connections to providers: as many as there are calls, and kept alive."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx

from bitexact._models.sigv4 import Headers, host_of
from bitexact._models.upstream import TIMEOUT_S, proxy_for

_TIMEOUTS = {"timeout": httpx.Timeout(TIMEOUT_S, connect=60).as_dict()}
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=30)
_MAX_IDLE = 256


class Upstreams:
    """Each call borrows a transport of one connection.

    A shared pool would look at all its connections for every request, and cap their number. An
    httpx client on top would add cookies and headers of its own.
    """

    def __init__(self) -> None:
        self._tls = httpx.create_ssl_context()
        self._idle: defaultdict[str, deque[httpx.AsyncHTTPTransport]] = defaultdict(deque)

    @asynccontextmanager
    async def exchange(
        self, method: str, url: str, headers: Headers, body: bytes | AsyncIterator[bytes]
    ) -> AsyncIterator[httpx.Response]:
        """Give the response as soon as its headers have come. Redirects are not followed."""
        parts, host = urlsplit(url), host_of(url)
        origin = f"{parts.scheme}://{host}"
        sent = [("host", host), *headers]
        request = httpx.Request(
            method,
            parts._replace(netloc=host).geturl(),
            headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in sent],
            content=body,
            extensions=_TIMEOUTS,
        )
        idle = self._idle[origin]
        transport = idle.pop() if idle else self._new_transport(origin)
        try:
            response = await transport.handle_async_request(request)
            try:
                yield response
            finally:
                await response.aclose()
        except BaseException:
            await transport.aclose()
            raise
        idle.append(transport)
        if len(idle) > _MAX_IDLE:
            await idle.popleft().aclose()

    async def aclose(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop().aclose()

    def _new_transport(self, origin: str) -> httpx.AsyncHTTPTransport:
        proxy = proxy_for(urlsplit(origin))
        return httpx.AsyncHTTPTransport(verify=self._tls, limits=_ONE_CONNECTION, proxy=proxy)
