import pytest

from tests.replay.rig import Studio
from tests.sdk.conftest import collector, model, own_shipper  # noqa: F401


@pytest.fixture
def studio(collector, monkeypatch):  # noqa: F811
    return Studio(collector, monkeypatch)
