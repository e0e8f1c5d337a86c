"""The spool as the event loop sees it: one thread, and one sync for all who wait on it."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bitexact_collector import metrics
from bitexact_collector.batching import cut_batches
from bitexact_collector.spool_file import Spooled, SpoolFile
from bitexact_protocol.event import Committed
from bitexact_runtime.logs import describe_error, log

_T = TypeVar("_T")


class SpoolUnavailableError(Exception):
    """The events were not made durable, so their sender must keep them."""


class Spool:
    def __init__(self, file: SpoolFile, max_bytes: int) -> None:
        self.file = file
        self.grew = asyncio.Event()
        self._max_bytes = max_bytes
        self._thread = ThreadPoolExecutor(1, "spool")
        self._waiting: list[Committed] = []
        self._next_commit: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        metrics.spool_bytes.set_function(lambda: file.bytes)
        metrics.spool_batches.set_function(lambda: file.batches)

    @property
    def has_room(self) -> bool:
        return self.file.bytes < self._max_bytes

    async def add(self, events: Sequence[Committed]) -> None:
        """Return once the events are durable. Raises SpoolUnavailableError."""
        if not self.has_room:
            raise SpoolUnavailableError("the spool is full")
        self._waiting += events
        self._next_commit = self._next_commit or asyncio.create_task(self._commit())
        await asyncio.shield(self._next_commit)

    async def settle(self) -> None:
        """Wait for the commits under way, whose senders may have given up."""
        await asyncio.sleep(0)
        async with self._turn:
            pass

    async def read(self, first: int, most_batches: int, most_bytes: int) -> list[Spooled]:
        return await self._call(lambda: self.file.read(first, most_batches, most_bytes))

    async def delete(self, numbers: Sequence[int]) -> None:
        await self._call(lambda: self.file.delete(numbers))

    async def oldest_age_us(self) -> int:
        return await self._call(self.file.oldest_age_us) if self.file.batches else 0

    async def tidy(self) -> None:
        await self._call(self.file.tidy)

    async def retire(self) -> None:
        await self._call(self.file.retire)

    def close(self) -> None:
        self._thread.shutdown()
        self.file.close()

    async def _commit(self) -> None:
        async with self._turn:
            events, self._waiting, self._next_commit = self._waiting, [], None
            batches = list(cut_batches(events))
            try:
                await self._call(lambda: self.file.append(batches))
            except sqlite3.Error as error:
                log.error("spool_write_failed", error=describe_error(error))
                raise SpoolUnavailableError("the spool cannot be written") from error
        metrics.events.inc(len(events))
        self.grew.set()

    async def _call(self, blocking: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, blocking)
