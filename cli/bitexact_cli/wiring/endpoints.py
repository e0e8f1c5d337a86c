"""How processes that share a home find the services that run in it."""

import fcntl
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
_WANTED = "wanted.lock"
_POLL_S = 0.05
_SAY_AFTER_S = 3


@dataclass(frozen=True)
class Endpoints:
    api: str
    collector: str
    token: str
    # These are the services that `bitexact serve` started, which make way for `bitexact up`.
    stands_in: bool = False


@contextmanager
def published(home: Path, endpoints: Endpoints) -> Iterator[None]:
    """Keep the file for the length of the block. Its lock tells readers that it is not stale."""
    with tempfile.NamedTemporaryFile(dir=home, delete=False) as file:
        try_lock(file)
        file.write(json.dumps({k: v for k, v in asdict(endpoints).items() if v}).encode())
        file.flush()
        Path(file.name).replace(home / _FILE)
        try:
            yield
        finally:
            (home / _FILE).unlink(missing_ok=True)


@contextmanager
def find_or_claim(home: Path, *, stand_in_will_do: bool = True) -> Iterator[Endpoints | None]:
    """Give the running services' endpoints, or None and the sole right to run services here."""

    def look() -> Endpoints | None:
        found = find(home)
        return found if found and (stand_in_will_do or not found.stands_in) else None

    say_at: float | None = monotonic() + _SAY_AFTER_S
    with (home / "services.lock").open("ab") as lock:
        while not (running := look()) and not try_lock(lock):
            if say_at and monotonic() > say_at:
                note(f"waiting for another bitexact command that is using {home}")
                say_at = None
            sleep(_POLL_S)
        yield running


@contextmanager
def wanting(home: Path) -> Iterator[None]:
    """Have a stand-in make way, and stay away for the length of the block."""
    with (home / _WANTED).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def is_wanted(home: Path) -> bool:
    with (home / _WANTED).open("ab") as lock:
        return not try_lock(lock)


def find(home: Path) -> Endpoints | None:
    try:
        with (home / _FILE).open("rb") as file:
            if try_lock(file, shared=True):
                return None
            found = json.load(file)
    except FileNotFoundError:
        return None
    return Endpoints(
        found["api"], found["collector"], found["token"], found.get("stands_in", False)
    )
