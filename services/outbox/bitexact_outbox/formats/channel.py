"""The connections to one destination, which no other shares."""

import asyncio
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import httpx

from bitexact_outbox.destination import Destination, is_loopback
from bitexact_outbox.outcomes import Delivery, Outcome, Verdict, retry_after_s
from bitexact_protocol.limits import KIB
from bitexact_runtime.clock import now_us

_MAX_ANSWER_BYTES = 256 * KIB


class NoAnswerError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    wait_s: float

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def error(self) -> str:
        return f"HTTP {self.status}" + ("; redirects are not followed" * (self.status // 100 == 3))


class Channel(ABC):
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        is_plain = destination.url.scheme == "http"
        self._client = httpx.AsyncClient(
            headers={"User-Agent": _user_agent(), "Accept-Encoding": "identity"},
            verify=destination.authorities or _authorities(needed=not is_plain),
            timeout=None,  # `post` bounds the whole exchange, which a dripping answer cannot reset.
            follow_redirects=False,
            limits=httpx.Limits(max_keepalive_connections=destination.concurrency),
            trust_env=not is_loopback(destination.url),
        )

    @abstractmethod
    def batches(self, deliveries: Sequence[Delivery]) -> Iterator[Sequence[Delivery]]:
        """What may go in each request."""

    @abstractmethod
    async def _send(self, batch: Sequence[Delivery]) -> list[Outcome]: ...

    async def send(self, batch: Sequence[Delivery]) -> list[Outcome]:
        """Make one request. Each delivery is in exactly one of the outcomes."""
        try:
            return await self._send(batch)
        except NoAnswerError as error:
            return [Outcome(Verdict.FAILED, batch, str(error), slow_down=True)]

    @property
    def is_awaiting(self) -> bool:
        return False

    async def follow_up(self) -> list[Outcome]:
        """What has become of the deliveries that were awaited."""
        return []

    async def post(self, url: httpx.URL, headers: Mapping[str, str], content: bytes) -> Answer:
        timeout_s, body = self.destination.timeout_s, b""
        try:
            async with (
                asyncio.timeout(timeout_s),
                self._client.stream("POST", url, headers=headers, content=content) as response,
            ):
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > _MAX_ANSWER_BYTES:
                        break
        except TimeoutError:
            raise NoAnswerError(f"no answer within {timeout_s:g} s") from None
        except httpx.ConnectError as error:
            raise NoAnswerError(f"cannot connect: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:  # These may quote the peer.
            raise NoAnswerError(f"the exchange broke off: {type(error).__name__}") from None
        wait_s = retry_after_s(response.headers.get("retry-after"), now_us())
        return Answer(response.status_code, body, wait_s)

    async def aclose(self) -> None:
        await self._client.aclose()


def within_limits(
    deliveries: Sequence[Delivery], sizes: Sequence[int], most: int, most_bytes: int
) -> Iterator[Sequence[Delivery]]:
    start, total = 0, 0
    for at, size in enumerate(sizes):
        if at > start and (at - start == most or total + size > most_bytes):
            yield deliveries[start:at]
            start, total = at, 0
        total += size
    if deliveries:
        yield deliveries[start:]


@cache
def _authorities(*, needed: bool) -> ssl.SSLContext:
    """Loading them takes a while, so it is done once, and not at all for plain http."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _user_agent() -> str:
    return f"bitexact/{version('bitexact-platform')}"
