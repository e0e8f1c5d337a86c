import pytest

from bitexact_protocol.event import read_event
from tests.sdk.conftest import journals, own_shipper, strict
from tests.sdk.fake_collector import FakeCollector

__all__ = ["journals", "own_shipper", "strict"]


@pytest.fixture
def collector(monkeypatch):
    """A proxy may leave out `exec`, so its lines are held to the protocol's rules alone."""
    with FakeCollector() as server:
        monkeypatch.setenv("BITEXACT_COLLECTOR_URL", server.url)
        yield server
    for line in b"".join(server.requests).splitlines():
        cause = read_event(line).members.meta.get("cause")
        assert server.expects_own_failures or cause != "unclassified"
