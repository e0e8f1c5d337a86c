import pytest

from tests.services.rig import running_rig


@pytest.fixture
async def rig(backends):
    async with running_rig(backends) as running:
        yield running
