"""This process's shipper: made on first use, replaced when the settings change or after a fork."""

from __future__ import annotations

import time

from bitexact import _events as events
from bitexact._delivery.backlog import Backlog
from bitexact._delivery.shipper import Shipper
from bitexact._log import warn
from bitexact._settings import DeliverySettings, delivery_settings
from bitexact._source import Source

_EXIT_PATIENCE_S = 1.0
_ROOM_TO_DECLARE = 512

_current: dict[DeliverySettings, Shipper] = {}
_shippers: list[Shipper] = []
_held_over_fork: list[Backlog] = []


def backlog() -> Backlog:
    """Return the backlog that the environment names now."""
    settings = delivery_settings()
    return (_current.get(settings) or _start(settings)).backlog


def flush(timeout_s: float) -> int:
    deadline = time.monotonic() + timeout_s
    return sum(shipper.flush(deadline, retry=True) for shipper in _in_use())


def finish() -> None:
    """Ship for a second at most, and leave the rest in the journal for someone to take in."""
    deadline = time.monotonic() + _EXIT_PATIENCE_S
    for shipper in _in_use():
        shipper.flush(deadline, retry=False)
        if lost := shipper.backlog.close():
            warn(f"{lost} events were neither delivered nor in a journal at exit, and are lost")


def before_fork() -> None:
    for shipper in _in_use():
        shipper.backlog.hold()
        _held_over_fork.append(shipper.backlog)


def after_fork_in_parent() -> None:
    for held in _held_over_fork[:]:
        _held_over_fork.remove(held)
        held.resume()


def after_fork_in_child() -> None:
    for shipper in _shippers:
        shipper.backlog.drop_handles()
    _current.clear()
    _shippers.clear()
    _held_over_fork.clear()


def _in_use() -> list[Shipper]:
    current = list(_current.values())
    return [shipper for shipper in _shippers[::-1] if shipper in current or shipper.is_running()]


def _start(settings: DeliverySettings) -> Shipper:
    made = Shipper(settings, _declare_lost_runs)
    shipper = _current.setdefault(settings, made)  # Settles a race without a lock.
    if shipper is made:
        for other in _shippers[:]:
            if other.settings != settings:
                _current.pop(other.settings, None)
                other.retire()
        _shippers[:] = [*_in_use(), made]
        made.start()
    return shipper


def _declare_lost_runs(full: Backlog) -> None:
    """Once even the reserve was full, whole runs went unrecorded. Put their number on record."""
    if (count := full.lost_ends) and full.has_room(_ROOM_TO_DECLARE):
        full.lost_ends -= count
        meta = {"cause": "overflow", "where": "sdk", "count": count}
        Source(None, None, full).end(events.body(events.head("refused", events.OBSERVED, meta)))
