import pytest

from tests.outbox.receivers import WebhookReceiver
from tests.services.rig import running_rig


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
async def rig(backends):
    async with running_rig(backends) as running:
        yield running
