"""One call's way through the proxy: to the upstream, and back as its bytes arrive."""

import asyncio
from collections.abc import AsyncIterator

import httpx
from starlette.requests import ClientDisconnect

from bitexact._limits import MIB
from bitexact._models import aws, forwarding, sigv4
from bitexact._models.observation import ABANDONED, ERROR, OK, Ending, Observation, inflate
from bitexact._models.sigv4 import Headers
from bitexact_collector.proxy.caller import Caller, decoded
from bitexact_collector.proxy.upstreams import Upstreams
from bitexact_runtime.logs import log

# More than Bedrock takes, which needs the whole body to sign. A larger upload passes as it comes.
_MAX_HELD_BYTES = 32 * MIB


class Passage:
    def __init__(self, caller: Caller, upstream: str | None, upstreams: Upstreams) -> None:
        self._caller, self._upstreams = caller, upstreams
        self._route = forwarding.find_route(caller.target, caller.headers, upstream)
        self.seen = Observation(caller.method, self._route.url, caller.headers)
        self._ending: Ending | None = None

    @property
    def ending(self) -> Ending:
        """How the call ended, or that the proxy was stopped before it did."""
        stopped = InterruptedError("the proxy stopped before the call was over")
        return self._ending or self.seen.ending(ABANDONED, stopped)

    async def go(self) -> None:
        """Forward the call. A client that hangs up, as it does at its timeout, ends it."""
        try:
            async with asyncio.timeout(None) as patience:
                watch = asyncio.create_task(self._end_on_leaving(patience))
                try:
                    await self._forward()
                finally:
                    watch.cancel()
        except (ClientDisconnect, TimeoutError):
            self._end(ABANDONED)
        except Exception as error:
            self._end(ERROR, error)
            if self._caller.is_answered:
                log.warning("upstream_broke_off", cause=type(error).__name__)
                self._caller.break_off()
            else:
                await self._caller.refuse(502, _problem_with(error))
        else:
            await self._conclude()

    async def _end_on_leaving(self, patience: asyncio.Timeout) -> None:
        await self._caller.leaving()
        patience.reschedule(0)

    async def _forward(self) -> None:
        caller, url = self._caller, self._route.url
        body = await self._request_body()
        if self._route.problem:
            self._end(ERROR, LookupError(self._route.problem))
            return
        headers = await self._outgoing(body)
        self.seen.sent_with(headers)
        async with self._upstreams.exchange(caller.method, url, headers, body) as response:
            answer = decoded(response.headers.raw)
            self.seen.answered(response.status_code, dict(answer), inflate)
            await caller.answer(response.status_code, _for_client(answer))
            length = 0 if _has_no_body(caller.method, response) else _stated_length(answer)
            self._end_at(length)
            async for chunk in response.aiter_raw():
                self.seen.response.add(chunk)
                self._end_at(length)
                await caller.write(chunk)
            self._end(OK)

    def _end_at(self, length: int | None) -> None:
        """A client that knows the length may hang up the moment that it has it all."""
        if self.seen.response.size == length:
            self._end(OK)

    async def _conclude(self) -> None:
        if self._route.problem:
            await self._caller.refuse(400, self._route.problem)
        else:
            await self._caller.write(b"", more=False)

    async def _request_body(self) -> bytes | AsyncIterator[bytes]:
        held: list[bytes] = []
        chunks = self._caller.body()

        async def whole_upload() -> AsyncIterator[bytes]:
            while held:
                yield held.pop(0)
            async for chunk in chunks:
                self.seen.request.add(chunk)
                yield chunk

        async for chunk in chunks:
            self.seen.request.add(chunk)
            held.append(chunk)
            if self.seen.request.size > _MAX_HELD_BYTES:
                return whole_upload()
        return b"".join(held)

    async def _outgoing(self, body: bytes | AsyncIterator[bytes]) -> Headers:
        caller, url = self._caller, self._route.url
        headers = forwarding.for_upstream(caller.headers, url, with_run=False)
        if not isinstance(body, bytes):
            return _with_length(headers, _stated_length(caller.headers))
        old = forwarding.signature_to_renew(caller.headers, url)
        if old and (keys := await asyncio.to_thread(aws.keys_of_this_process)):
            return sigv4.signed_again(caller.method, url, headers, body, old, keys)
        return headers

    def _end(self, status: str, error: BaseException | None = None) -> None:
        self._ending = self._ending or self.seen.ending(status, error)


def _for_client(headers: Headers) -> Headers:
    kept = [
        pair for pair in forwarding.for_client(headers) if pair[0] != forwarding.RECORDED_HEADER
    ]
    return _with_length(kept, _stated_length(headers))


def _stated_length(headers: Headers) -> int | None:
    named = dict(headers)
    length = named.get("content-length", "")
    return int(length) if length.isdecimal() and "transfer-encoding" not in named else None


def _with_length(headers: Headers, length: int | None) -> Headers:
    return headers if length is None else [*headers, ("content-length", str(length))]


def _has_no_body(method: str, response: httpx.Response) -> bool:
    return method == "HEAD" or response.status_code in (204, 304)


def _problem_with(error: Exception) -> str:
    """An error's own text may quote a header, so only ours is shown."""
    if isinstance(error, aws.NoKeys):
        return str(error)
    doing = "reach the upstream" if isinstance(error, httpx.TransportError) else "forward the call"
    return f"cannot {doing} ({type(error).__name__})"
