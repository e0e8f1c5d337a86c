"""The background thread that moves a backlog to the collector."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

from bitexact._delivery.backlog import Backlog
from bitexact._delivery.bell import Bell
from bitexact._delivery.collector import Collector, NoCollector, NotDelivered, find_collector
from bitexact._journal.orphans import take_in
from bitexact._limits import REQUEST_BYTES
from bitexact._log import warn
from bitexact._settings import DeliverySettings

_LINGER_S = 0.025
_TIDY_EVERY_S = 0.5
_FIRST_RETRY_S = 0.05
_LONGEST_RETRY_S = 2.0
_FLUSH_POLL_S = 0.002
_FLUSH_RETRY_S = 0.1


class Shipper:
    def __init__(
        self,
        settings: DeliverySettings,
        caught_up: Callable[[Backlog], None],
        linger_s: float = _LINGER_S,
    ) -> None:
        self._linger_s = linger_s
        self.settings = settings
        self.backlog = Backlog(settings)
        self._caught_up = caught_up
        self._collector = Collector(settings)
        self._urged = Bell()
        self._orphans = Path(settings.journal) if settings.journal else None
        self._tidied_at = time.monotonic()
        self._retry_s = 0.0
        self._rounds = 0
        self._last_failed_round = 0
        self._retired = False
        self._thread = Thread(target=self._work, name="bitexact-shipper", daemon=True)

    def start(self) -> None:
        with suppress(RuntimeError):  # Python is shutting down; the journal keeps the events.
            self._thread.start()

    def retire(self) -> None:
        """Stop once the runs that use this shipper have ended."""
        self._retired = True
        self._urge()

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def flush(self, deadline: float, *, retry: bool) -> int:
        """Wait for delivery until a `time.monotonic` deadline, and return what is undelivered."""
        rounds_before = self._rounds
        urge_at = 0.0
        while (undelivered := self.backlog.undelivered()) and (now := time.monotonic()) < deadline:
            if not retry and self._last_failed_round > rounds_before:
                break
            if now >= urge_at:
                if not self.is_running() or find_collector(self.settings) is None:
                    return self.backlog.undelivered()
                urge_at = now + _FLUSH_RETRY_S
                self._urge()
            time.sleep(_FLUSH_POLL_S)  # Polling takes no lock, so a signal handler may flush.
        return undelivered

    def _urge(self) -> None:
        self._urged.ring()
        self.backlog.bell.ring()

    def _work(self) -> None:
        while True:
            is_last_round = self._retired and not self.backlog.has_open_sources()
            self._round()
            if is_last_round:
                break
            if self._retry_s:
                self._urged.wait(self._retry_s * (0.5 + os.urandom(1)[0] / 510))
            elif self.backlog.undelivered() or self.backlog.bell.wait(_TIDY_EVERY_S):
                self._urged.wait(self._linger_s)
        self._collector.disconnect()
        self.backlog.close()

    def _round(self) -> None:
        self._rounds += 1
        try:
            self._tidy_if_due()
            self._ship_backlog()
            self._caught_up(self.backlog)
            if self._orphans and not self._retired and find_collector(self.settings):
                take_in(self._orphans, self._ship_for_orphan)
                self._orphans = None
        except Exception as error:
            self._last_failed_round = self._rounds
            self._retry_s = min(2 * self._retry_s or _FIRST_RETRY_S, _LONGEST_RETRY_S)
            if not isinstance(error, NoCollector) and self._retry_s == _LONGEST_RETRY_S:
                cause = error if isinstance(error, NotDelivered) else type(error).__name__
                warn(f"{cause}; events are kept and will be sent again")
        else:
            self._retry_s = 0.0

    def _ship_backlog(self) -> None:
        """Ship what is waiting now. What arrives meanwhile lingers, to travel in bulk."""
        due = self.backlog.undelivered()
        while due > 0 and (request := self.backlog.next_request()):
            segment, lines = request
            self._collector.send(lines)
            before = segment.confirmed_events
            segment.confirm(lines)
            due -= segment.confirmed_events - before
            self._tidy_if_due()

    def _ship_for_orphan(self, lines: bytes) -> None:
        self._collector.send(lines)
        self._ship_backlog()  # A large orphan must not hold up the living.

    def _tidy_if_due(self) -> None:
        now = time.monotonic()
        if now - self._tidied_at >= _TIDY_EVERY_S or not self.backlog.has_room(REQUEST_BYTES):
            self._tidied_at = now
            self.backlog.tidy()
