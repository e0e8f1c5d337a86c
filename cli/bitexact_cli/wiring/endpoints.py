"""How processes that share a home find the services that run in it."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic, sleep

from bitexact_cli.output import note
from bitexact_runtime.files import try_lock

_FILE = "endpoints.json"
_POLL_S = 0.05
_SAY_AFTER_S = 3


@dataclass(frozen=True)
class Endpoints:
    api: str
    collector: str
    token: str


@contextmanager
def published(home: Path, endpoints: Endpoints) -> Iterator[None]:
    """Keep the file for the length of the block. Its lock tells readers that it is not stale."""
    with tempfile.NamedTemporaryFile(dir=home, delete=False) as file:
        try_lock(file)
        file.write(json.dumps(asdict(endpoints)).encode())
        file.flush()
        Path(file.name).replace(home / _FILE)
        try:
            yield
        finally:
            (home / _FILE).unlink(missing_ok=True)


@contextmanager
def find_or_claim(home: Path) -> Iterator[Endpoints | None]:
    """Give a running `bitexact up`'s endpoints, or None and the sole right to run services here."""
    say_at: float | None = monotonic() + _SAY_AFTER_S
    with (home / "services.lock").open("ab") as lock:
        while not (running := _read(home)) and not try_lock(lock):
            if say_at and monotonic() > say_at:
                note(f"waiting for another bitexact command that is using {home}")
                say_at = None
            sleep(_POLL_S)
        yield running


def _read(home: Path) -> Endpoints | None:
    try:
        with (home / _FILE).open("rb") as file:
            if try_lock(file, shared=True):
                return None
            found = json.load(file)
    except FileNotFoundError:
        return None
    return Endpoints(found["api"], found["collector"], found["token"])
