"""One model call as it goes by in the agent's process, and its place in the run."""

from __future__ import annotations

from collections.abc import Mapping
from threading import RLock
from time import time_ns

from bitexact import _events as events
from bitexact import _secrets
from bitexact._guard import guarded
from bitexact._models import sigv4, usage
from bitexact._models.forwarding import RECORDED_HEADER, RUN_HEADER
from bitexact._models.observation import ABANDONED, ERROR, OK, WHERE, Decoder, Observation
from bitexact._models.sigv4 import Headers
from bitexact._recording import Recording

_LOCK_PATIENCE_S = 5.0
_TAIL_BYTES = 32


def exact_name(recording: Recording, headers: Headers) -> str | None:
    """Return the `<id>/<exec>` to send in place of a header that gives this run's bare id."""
    values = [value for name, value in headers if name == RUN_HEADER]
    names = {part.strip() for value in values for part in value.split(",")} - {""}
    ref = f"{recording.run}/{recording.exec}"
    if not recording.opened or names - {ref} != {recording.run}:
        return None
    signature = sigv4.signature_of(headers)
    if signature and RUN_HEADER in signature.signed_headers:
        return None
    recording.shared = True  # As with `run.headers`, the seal waits for the proxy's entry.
    return ref


class ModelCall:
    """Whichever comes first writes the one entry: the call's end, or the run's.

    The names of headers are in lowercase.
    """

    def __init__(
        self, recording: Recording, within: str | None, method: str, url: str, headers: Headers
    ) -> None:
        self._seen = Observation(method, url, headers)
        self.request = self._seen.request
        self.recording = recording
        self._within = within
        _secrets.remember(self._seen.secrets())
        # The relay cannot tell which tool, if any, a call was made in.
        self.is_relayed = False
        self._tail = b""
        self._lock = RLock()
        self._is_over = False
        self._outlived_its_run = False
        self._is_recorded_outside = False
        self._sighting = recording.sightings.saw_model_call(time_ns())
        if recording.is_live:
            recording.unfinished[self] = self._cut_short

    def sent_with(self, headers: Headers) -> None:
        """Note the headers as the relay sends them on."""
        self._seen.sent_with(headers)
        _secrets.remember(self._seen.secrets())

    def answered(self, status: int, headers: Mapping[str, str], decode: Decoder | None) -> None:
        self._seen.answered(status, headers, decode)
        if self._is_own_run(headers.get(RECORDED_HEADER)):
            self._is_recorded_outside = True
        if self._is_recorded_outside or headers.get(RECORDED_HEADER) == self.recording.run:
            self.recording.shared = True  # So the seal waits for the proxy's entry.

    def received(self, chunk: bytes) -> None:
        """Note a piece of the body, before the client gets it."""
        self._seen.response.add(chunk)
        self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if usage.is_event_stream(self._seen.content_type) and usage.ends_with_done(self._tail):
            self.completed()

    def completed(self) -> None:
        self._finish(OK, None)
        outlived, self._outlived_its_run = self._outlived_its_run, False
        if outlived and not self._is_recorded_outside:  # The client got more than the entry holds.
            with guarded(self.recording, WHERE, events.VIA_PROXY):
                self.recording.declare_late(WHERE, events.VIA_PROXY)

    def failed(self, error: BaseException) -> None:
        self._finish(ERROR if isinstance(error, Exception) else ABANDONED, error)

    def abandoned(self) -> None:
        self._finish(ABANDONED, None)

    def _is_own_run(self, named: str | None) -> bool:
        """Only a name that the request gave counts, so no upstream can keep an entry away.

        A bare id does not, since its entry may have gone to another execution.
        """
        is_own = named == f"{self.recording.run}/{self.recording.exec}"
        return is_own and (RUN_HEADER, named) in self._seen.headers

    def _cut_short(self) -> None:
        self._outlived_its_run |= self._finish(ABANDONED, None) == ABANDONED

    def _finish(self, status: str, error: BaseException | None) -> str | None:
        """Return the status recorded, if it was by this call. The lock makes a run's end wait."""
        locked = self._lock.acquire(timeout=_LOCK_PATIENCE_S)
        try:
            if not self._is_over:
                self._is_over = True
                with guarded(self.recording, WHERE, events.VIA_PROXY):
                    return self._record(status, error)
            return None
        finally:
            self.recording.unfinished.pop(self, None)
            if locked:
                self._lock.release()

    def _record(self, status: str, error: BaseException | None) -> str:
        entry = self._seen.entry(self._seen.ending(status, error), "agent_process")
        if not self._is_recorded_outside:
            meta = {**entry.meta, "relayed": self.is_relayed or None}
            head = events.head(
                "http_call", events.OBSERVED, meta, events.VIA_PROXY, within=self._within
            )
            self.recording.record(head, entry.fields, WHERE, events.VIA_PROXY)
        if entry.status == ERROR:  # The client is about to raise what the provider echoed.
            _secrets.remember(self._seen.all_secrets())
        self._sighting.response_id = entry.response_id
        self._sighting.failed = entry.status == ERROR
        return entry.status
