import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def deployment(backends):
    with Deployment(backends, seal_wait_s=1) as running:
        yield running
