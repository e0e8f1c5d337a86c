"""The collector's signed heartbeats: on their interval, and at once when there is trouble."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from bitexact_collector import metrics
from bitexact_collector.spool import Spool
from bitexact_protocol.durations import SECOND_US
from bitexact_protocol.keys import Signer
from bitexact_protocol.messages import subjects
from bitexact_protocol.messages.heartbeats import MAX_SERVED, Heartbeat, Served
from bitexact_protocol.note import sign_note
from bitexact_runtime.bus import Bus, BusError
from bitexact_runtime.clock import now_us
from bitexact_runtime.tasks import keep_running

# How often it looks for news, and tries again while nobody has heard it.
_LOOK_S = 2.0
_ANSWER_S = 2.0
# A batch is in flight for less than this while all is well.
_STALLED_US = SECOND_US


class Heart:
    def __init__(self, spool: Spool, bus: Bus, signer: Signer, interval_s: float) -> None:
        self._spool, self._bus, self._signer, self._interval_s = spool, bus, signer, interval_s
        self._served: dict[Served, None] = {}
        self._losses, self._lost_s = 0, 0.0
        # The last one that was heard, and when.
        self._told: Heartbeat | None = None
        self._told_s = 0.0

    def note_losses(self, events: int) -> None:
        if events:
            self._losses, self._lost_s = self._losses + events, monotonic()

    def note_served(self, sources: Iterable[Served]) -> None:
        for source in sources:
            self._served.pop(source, None)
            self._served[source] = None
            if len(self._served) > MAX_SERVED:
                del self._served[next(iter(self._served))]

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        async def beat() -> None:
            await self._beat()
            due_s = self._told_s + self._interval_s - monotonic()
            await asyncio.sleep(min(_LOOK_S, due_s if due_s > 0 else self._interval_s))

        async with keep_running("heartbeat", beat):
            yield

    async def _beat(self) -> None:
        heartbeat, began_s = await self._take_pulse(), monotonic()
        metrics.spool_age.set(heartbeat.backlog_age_us / SECOND_US)
        if began_s - self._told_s < self._interval_s and not self._is_news(heartbeat):
            return
        subject, signed = (
            subjects.heartbeats(heartbeat.host),
            sign_note(heartbeat.text, self._signer),
        )
        with suppress(BusError):
            await self._bus.request(subject, signed, _ANSWER_S)
            self._told, self._told_s = heartbeat, began_s

    def _is_news(self, heartbeat: Heartbeat) -> bool:
        told = self._told
        return (
            told is None
            or heartbeat.losses != told.losses
            or max(heartbeat.backlog_age_us, told.backlog_age_us) >= _STALLED_US
            or set(heartbeat.serves) != set(told.serves)
        )

    async def _take_pulse(self) -> Heartbeat:
        backlog_age_us = await self._spool.oldest_age_us()
        return Heartbeat(
            host=self._signer.public.name,
            sent_us=now_us(),
            interval_us=round(self._interval_s * SECOND_US),
            serves=list(self._served),
            losses=self._losses,
            loss_age_us=round((monotonic() - self._lost_s) * SECOND_US) if self._losses else 0,
            backlog=self._spool.file.batches,
            backlog_age_us=backlog_age_us,
        )
