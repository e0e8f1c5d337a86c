"""Tests against the real frameworks, which `make test` installs and `make check` leaves out."""

from tests.replay.conftest import studio
from tests.sdk.conftest import agent, collector, model, own_shipper, strict

__all__ = ["agent", "collector", "model", "own_shipper", "strict", "studio"]
