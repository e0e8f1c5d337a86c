import pytest

from bitexact_collector import heart
from bitexact_coverage import evaluation, service
from tests.services.rig import running_rig


@pytest.fixture
async def rig(backends, monkeypatch):
    """With the services' own pauses cut short."""
    monkeypatch.setattr(service, "_REUNION_S", 0)
    monkeypatch.setattr(evaluation, "_AUDIT_PAUSE_US", 0)
    monkeypatch.setattr(heart, "_LOOK_S", 0.1)
    async with running_rig(backends) as running:
        yield running
