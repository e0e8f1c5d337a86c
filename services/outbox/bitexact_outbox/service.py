"""The outbox as a running service, or for the length of one command."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from bitexact_outbox.backlog import Backlog
from bitexact_outbox.catalogue import event_for_a_test
from bitexact_outbox.config import load_destinations
from bitexact_outbox.destination import Destination
from bitexact_outbox.housekeeping import tidy
from bitexact_outbox.intake import Intake, read_origin
from bitexact_outbox.outcomes import Delivery
from bitexact_outbox.sender import Sender, send_once
from bitexact_protocol.messages import outbox, subjects
from bitexact_protocol.messages.outbox import (
    CatchUp,
    CaughtUp,
    Failed,
    Reply,
    Request,
    Retried,
    Retry,
    SendTest,
    Tested,
    Trial,
)
from bitexact_runtime.bus import Bus
from bitexact_runtime.clock import now_us
from bitexact_runtime.logs import log
from bitexact_runtime.settings import Settings
from bitexact_runtime.tasks import keep_running
from bitexact_store.database import STORE_ERRORS, Database
from bitexact_store.outbox_tables import outbox_state

_POLL_S = 1.0
_TIDY_S = 15
_SENDING_S = outbox.ANSWER_WITHIN_S - 8


class Outbox:
    def __init__(
        self, settings: Settings, database: Database, bus: Bus, clock: Callable[[], int] = now_us
    ) -> None:
        """Reads the destinations and their secrets. Raises SetupError."""
        self._has_file = settings.events_config is not None
        self._destinations = {d.name: d for d in load_destinations(settings.events_config)}
        self._database, self._bus, self._clock = database, bus, clock
        self._is_passing = self._has_started = False
        self.intake = Intake(database, clock)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Queue and send. Without a destination it starts nothing, and reads no fact."""
        if self._has_file and not self._destinations:
            log.warning("events_file_has_no_destination")
        if self._has_file:  # A variable that was forgotten removes no destination.
            await self.intake.register(list(self._destinations.values()), in_charge=True)
            log.info("sending_events", destinations=list(self._destinations))
        async with AsyncExitStack() as stack:
            if self._destinations:
                for work in (
                    self.intake.consumer.following(self._bus),
                    keep_running("outbox alerts", self._poll),
                    keep_running("outbox tables", self._tidy),
                    keep_running("outbox requests", self._listen),
                    *(self._sender(each).running() for each in self._destinations.values()),
                ):
                    await stack.enter_async_context(work)
            self._has_started = True
            yield

    async def is_ready(self) -> bool:
        return self._has_started

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        """Make the destinations known, and then do only what the command asks for."""
        self._is_passing = True
        await self.intake.register(list(self._destinations.values()), in_charge=False)
        async with keep_running("outbox requests", self._listen):
            yield

    async def _poll(self) -> None:
        await self.intake.queue_alerts_and_checkpoint()
        await asyncio.sleep(_POLL_S)

    async def _tidy(self) -> None:
        await tidy(self._database, self._clock())
        await asyncio.sleep(_TIDY_S)

    async def _listen(self) -> None:
        async with self._bus.listening(subjects.OUTBOX, self._answer):
            await asyncio.Future()

    async def _answer(self, message: bytes) -> bytes | None:
        try:
            reply = await self._carry_out(outbox.decode_request(message))
        except msgspec.DecodeError:
            return None
        except STORE_ERRORS as error:
            log.warning("store_failed", exc_info=error)
            reply = Failed("the outbox cannot reach the store; try again")
        return outbox.encode(reply) if reply else None

    async def _carry_out(self, request: Request) -> Reply | None:
        command = request.command
        if isinstance(command, CatchUp):
            await self.intake.catch_up()
            return CaughtUp()
        unclaimed = outbox_state.update().where(outbox_state.c.request != request.key)
        async with self._database.write() as tx:
            if not await tx.execute(unclaimed.values(request=request.key)):
                return None
        if missing := [name for name in command.destinations if name not in self._destinations]:
            return Failed(f"the outbox's BITEXACT_EVENTS_CONFIG has no {', '.join(missing)}")
        chosen = [self._destinations[name] for name in command.destinations]
        if isinstance(command, SendTest):
            return await self._test(chosen, request.key)
        return await self._retry(chosen, command)

    async def _test(self, chosen: Sequence[Destination], key: str) -> Tested:
        async with self._database.read() as tx:
            event = event_for_a_test(await read_origin(tx), key, self._clock())
        delivery = Delivery(0, event.id, msgspec.json.encode(event), 0)

        async def try_one(destination: Destination) -> Trial:
            error = await send_once(destination, delivery, _SENDING_S)
            if error is None:
                await self._backlog(destination).resume()
            return Trial(destination.name, error is None, error)

        return Tested(event.id, await asyncio.gather(*map(try_one, chosen)))

    async def _retry(self, chosen: Sequence[Destination], command: Retry) -> Retried:
        counts = [await self._backlog(each).revive(command.event_ids) for each in chosen]
        if self._is_passing:  # Nothing would send them once the command is over.
            await self.intake.catch_up()
            await asyncio.gather(*(self._sender(each).drain(_SENDING_S) for each in chosen))
            await tidy(self._database, self._clock())
        return Retried(sum(dead for dead, _ in counts), sum(waiting for _, waiting in counts))

    def _backlog(self, destination: Destination) -> Backlog:
        return Backlog(self._database, destination, self._clock)

    def _sender(self, destination: Destination) -> Sender:
        return Sender(destination, self._backlog(destination))
