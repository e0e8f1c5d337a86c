"""An outbox on a store of its own, given events straight into its queue."""

from contextlib import asynccontextmanager

from bitexact_cli.wiring.backends import open_bus, open_database
from bitexact_outbox.catalogue import event_for_a_test
from bitexact_outbox.intake import enqueue
from bitexact_outbox.service import Outbox
from bitexact_runtime.clock import now_us
from bitexact_runtime.settings import Settings
from bitexact_runtime.store import prepare_store
from bitexact_store.deliveries import read_deliveries
from tests.outbox.receivers import write_config
from tests.support.waiting import until


class Stage:
    def __init__(self, settings, database, bus):
        self.settings, self.database, self.bus = settings, database, bus
        self.ahead_s = 0

    def clock(self):
        return now_us() + int(self.ahead_s * 1e6)

    def outbox(self, **destinations):
        path = write_config(self.settings.home.parent, **destinations)
        settings = self.settings.model_copy(update={"events_config": path})
        self.current = Outbox(settings, self.database, self.bus, self.clock)
        return self.current

    async def queue(self, name, count, **data):
        events = [event_for_a_test("log", f"{now_us()}-{n}", now_us()) for n in range(count)]
        for event in events:
            event.data |= data
        await self.queue_events(name, events)
        return [event.id for event in events]

    async def queue_events(self, name, events):
        async with self.current.intake.consumer.exclusive() as (tx, _):
            await enqueue(tx, [(name, event) for event in events], self.clock())

    async def rows(self, state=None, name=None):
        async with self.database.read() as tx:
            return list(await read_deliveries(tx, name, state, None, 10**6))[::-1]

    async def reach(self, state, count, name=None):
        async def enough():
            return len(rows := await self.rows(state, name)) >= count and rows

        return await until(enough, f"{count} {state} events")


@asynccontextmanager
async def open_stage(backends):
    settings = Settings(**backends.settings)
    async with open_database(settings) as database, open_bus(settings) as bus:
        await prepare_store(database, 10)
        yield Stage(settings, database, bus)


def stage_of(rig):
    return Stage(rig.settings, rig.database, rig.bus)
