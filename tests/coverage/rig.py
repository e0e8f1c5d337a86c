"""The services' rig with the coverage service beside it."""

from contextlib import asynccontextmanager

from bitexact_coverage.service import Coverage
from bitexact_store.alerts import read_alert_changes
from tests.support.waiting import until


@asynccontextmanager
async def covering(rig, **overrides):
    settings = rig.settings.model_copy(update=overrides)
    service = Coverage(settings, rig.database, rig.bus)
    async with service.running():
        await until(service.is_ready, "the coverage service")
        yield service


async def expect(rig, id_, max_silence="PT1H", **parts):
    await rig.post("coverage/expectations", id=id_, max_silence=max_silence, reason="test", **parts)


async def alerts_become(rig, *kinds):
    """Wait until exactly these kinds are open, and return the alerts."""
    found = None

    async def are_open():
        nonlocal found
        found = await rig.get("health")
        return found["evaluating"] and sorted(a["kind"] for a in found["alerts"]) == sorted(kinds)

    try:
        await until(are_open, kinds)
    except AssertionError as error:
        raise AssertionError(f"{error}: {found}") from None
    return found["alerts"]


async def changes(rig):
    async with rig.database.read() as tx:
        found = await read_alert_changes(tx, 0, 1000)
    assert [each.position for each in found] == list(range(1, len(found) + 1))
    return [(each.change, each.alert.kind) for each in found]


async def rebuild(rig):
    return await rig.long_task("POST", "coverage/sources/rebuild")
