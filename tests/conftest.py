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


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Keep each test away from the developer's own store, keys and model providers."""
    for name in list(os.environ):
        if name.startswith(("BITEXACT_", "OPENAI_", "ANTHROPIC_", "OTEL_")):
            monkeypatch.delenv(name)
        elif name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BITEXACT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BITEXACT_UPSTREAM", NOWHERE)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{NOWHERE}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", NOWHERE)
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY", "false")
