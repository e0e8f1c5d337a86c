import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Nothing listens on the discard port, so a default address that is used by mistake fails at once.
NOWHERE = "http://127.0.0.1:9"
PREFIXES = ("BITEXACT_", "OPENAI_", "ANTHROPIC_", "OTEL_")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Keep each test away from the developer's own store, keys and model providers."""
    for name in list(os.environ):
        if name.startswith(PREFIXES) or name.upper() in PROXIES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("BITEXACT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BITEXACT_UPSTREAM", NOWHERE)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{NOWHERE}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", NOWHERE)
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY", "false")


@pytest.fixture(scope="session")
def postgres():
    from tests.support.servers import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def embedded(tmp_path):
    from tests.support.backends import Backends

    return Backends(tmp_path / "home")


@pytest.fixture
def cluster(tmp_path, postgres):
    from tests.support.backends import Backends
    from tests.support.servers import Nats

    url = postgres.new_database()
    with Nats() as nats:
        yield Backends(tmp_path / "home", postgres, url, nats)
    if postgres.process.poll() is not None:  # A failed test left it dead.
        postgres.start()
    postgres.drop_database(url)


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.slow)])
def backends(request):
    """SQLite and the in-process bus, and then a real PostgreSQL and NATS."""
    return request.getfixturevalue(request.param)
