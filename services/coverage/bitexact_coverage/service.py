"""The coverage service, running."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from secrets import token_hex
from time import monotonic
from typing import Any

import msgspec

from bitexact_coverage.evaluation import ROUND_S, Evaluator
from bitexact_coverage.heartbeats import hear
from bitexact_coverage.read_model import ReadModel
from bitexact_coverage.rebuild import rebuild
from bitexact_protocol.alerts import EVALUATION_LASTS_S
from bitexact_protocol.messages import coverage, subjects
from bitexact_protocol.messages.coverage import Answer, Rebuild
from bitexact_runtime.bus import Bus
from bitexact_runtime.clock import now_us
from bitexact_runtime.fact_consumer import FactConsumer
from bitexact_runtime.kept_checkpoint import KeptCheckpoint
from bitexact_runtime.logs import log
from bitexact_runtime.settings import Settings
from bitexact_runtime.tasks import keep_running
from bitexact_store.database import Database
from bitexact_store.scorecard import COVERAGE_CONSUMER

# A collector that we did not hear is heard again within this long of our return.
_REUNION_S = 5
_ANSWER_S = 1
_ATTEMPTS = 3
_REBUILDS_REMEMBERED = 16
# With nothing running, a command's own round is all the audit that there is.
_COMMAND_AUDIT_ROWS = 40_000


class Coverage:
    def __init__(
        self, settings: Settings, database: Database, bus: Bus, kept: KeptCheckpoint | None = None
    ) -> None:
        """`kept` is the recorder's checkpoint, where that recorder runs in this process."""
        self._database, self._bus = database, bus
        self.consumer = FactConsumer(database, COVERAGE_CONSUMER, ReadModel().apply)
        self._evaluator = Evaluator(settings, database, kept)
        self._replica = token_hex(8)
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._rebuilds: dict[str, Answer] = {}
        self._is_running, self._evaluates, self._was_connected = False, True, True
        # When the last finished round began, and when heartbeats last could not have reached us.
        self._round_s = self._deaf_s = float("-inf")

    async def is_ready(self) -> bool:
        return monotonic() - self._round_s < EVALUATION_LASTS_S

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def listen() -> None:
            heartbeats = f"{subjects.HEARTBEATS}.*"
            async with self._bus.listening(heartbeats, partial(hear, self._database)):
                self._deaf_s = monotonic()
                async with self.answering():
                    await asyncio.Future()

        async def evaluate() -> None:
            await self.refresh()
            await asyncio.sleep(ROUND_S)

        self._is_running, self._deaf_s = True, monotonic()
        # Each round catches up, and so does each reader, so the stream has nothing to add.
        async with keep_running("coverage bus", listen), keep_running("coverage", evaluate):
            yield

    @asynccontextmanager
    async def answering(self, *, evaluates: bool = True) -> AsyncIterator[None]:
        """Work only when asked. Without `evaluates`, leave the alerts to a service that runs."""
        self._evaluates = evaluates
        try:
            async with self._bus.listening(subjects.COVERAGE, self._answer):
                yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def refresh(self) -> None:
        """Return after a round that began after this call. Callers share rounds."""
        asked_s = monotonic()
        async with self._turn:
            if self._round_s >= asked_s:
                return
            began_s = monotonic()
            try:
                await self._round()
            except Exception:  # A store that is away cannot have kept heartbeats either.
                self._deaf_s = monotonic()
                raise
            self._round_s = began_s

    async def _round(self) -> None:
        for _ in range(_ATTEMPTS):
            began_us = now_us()
            await self.consumer.catch_up()
            if not self._evaluates or await self._evaluator.evaluate(
                began_us,
                is_listening=await self._is_listening(),
                audit_rows=None if self._is_running else _COMMAND_AUDIT_ROWS,
            ):
                return

    async def _is_listening(self) -> bool:
        """Whether a missing heartbeat says something about its collector.

        A bus that stays away does: no evidence arrives either.
        """
        is_connected = await self._bus.is_connected()
        if is_connected and not self._was_connected:
            self._deaf_s = monotonic()
        self._was_connected = is_connected
        return not self._is_running or monotonic() - self._deaf_s > _REUNION_S

    async def _answer(self, message: bytes) -> bytes | None:
        try:
            question = coverage.decode_question(message)
        except msgspec.DecodeError:
            return None
        if not isinstance(question, Rebuild):
            done, _ = await asyncio.wait([self._start(self.refresh())], timeout=_ANSWER_S)
            return coverage.encode(Answer(self._replica, finished=bool(done)))
        if question.replica != self._replica:
            return None
        if question.job not in self._rebuilds:
            if len(self._rebuilds) >= _REBUILDS_REMEMBERED:
                del self._rebuilds[next(iter(self._rebuilds))]
            answer = self._rebuilds[question.job] = Answer(self._replica, finished=False)
            self._start(self._rebuild(answer))
        return coverage.encode(self._rebuilds[question.job])

    async def _rebuild(self, answer: Answer) -> None:
        def progress(done: int, total: int) -> None:
            answer.done, answer.total = done, total

        try:
            answer.rebuilt = await rebuild(self._database, self.consumer, progress)
        finally:
            answer.finished = True

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                log.warning("coverage_failed", exc_info=task.exception())

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)
        return task
