"""One model call as it goes by, and its `http_call` entry."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from threading import RLock
from time import perf_counter_ns, time_ns
from urllib.parse import urlsplit

from bitexact import _events as events
from bitexact import _secrets
from bitexact._describe import message_of
from bitexact._guard import guarded
from bitexact._limits import MAX_FIELD_BYTES
from bitexact._models import credentials, providers, usage
from bitexact._recording import Recording
from bitexact._values import UNMEASURED, Encoded, Oversize, Spill, encode

WHERE = "model_call"

_LOCK_PATIENCE_S = 5.0
_TAIL_BYTES = 32


class ModelCall:
    """Whichever comes first writes the one entry: the call's end, or the run's."""

    def __init__(
        self,
        recording: Recording,
        within: str | None,
        method: str,
        url: str,
        headers: Iterable[tuple[str, str]],
    ) -> None:
        self.request = Spill()
        self.recording = recording
        self._within = within
        self._method = method
        self._url = url
        self._headers = [(name.lower(), value) for name, value in headers]
        self._secrets = credentials.secrets_in(url, self._headers)
        _secrets.remember(self._secrets)
        self._http_status: int | None = None
        self._content_type: str | None = None
        self._decode: Callable[[bytes], bytes] | None = None
        self._response = Spill()
        self._tail = b""
        self._lock = RLock()
        self._is_over = False
        self._outlived_its_run = False
        self._started_ns = perf_counter_ns()
        self._sighting = recording.sightings.saw_model_call(time_ns())
        if recording.is_live:
            recording.unfinished[self] = self._cut_short

    def answered(
        self, status: int, content_type: str | None, decode: Callable[[bytes], bytes] | None = None
    ) -> None:
        """`decode` takes the content encoding off the body, if it has one."""
        self._http_status, self._content_type, self._decode = status, content_type, decode

    def received(self, chunk: bytes) -> None:
        """Note a piece of the body, before the client gets it."""
        self._response.add(chunk)
        self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if usage.is_event_stream(self._content_type) and usage.ends_with_done(self._tail):
            self.completed()

    def completed(self) -> None:
        self._finish("ok", None)
        if self._outlived_its_run:  # The client got more than the entry holds.
            self._outlived_its_run = False
            with guarded(self.recording, WHERE, events.VIA_PROXY):
                self.recording.declare_late(WHERE, events.VIA_PROXY)

    def failed(self, error: BaseException) -> None:
        self._finish("error" if isinstance(error, Exception) else "abandoned", error)

    def abandoned(self) -> None:
        self._finish("abandoned", None)

    def _cut_short(self) -> None:
        self._outlived_its_run |= self._finish("abandoned", None) == "abandoned"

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
        duration_us = (perf_counter_ns() - self._started_ns) // 1000
        path = urlsplit(self._url).path
        provider = providers.provider_of(path, dict(self._headers))
        request, response = self.request.content(), self._decoded_response()
        reading = usage.read_response(_readable(response), self._content_type)
        if status == "abandoned" and reading.finished:
            status = "ok"  # The client left after the stream's last event.
        if status == "ok" and (reading.failed or (self._http_status or 0) >= 400):
            status = "error"
        model = (
            usage.model_in_request(_readable(request))
            or providers.model_in_path(provider, path)
            or reading.model
        )

        secrets = self._secrets
        bodies = {"request": request}
        if self._http_status is not None:
            bodies["response"] = response
        scrubbed = {name: _scrubbed(body, secrets) for name, body in bodies.items()}
        fields = {"url": encode(credentials.scrub_url(self._url))}
        fields.update({name: _as_field(body) for name, body in scrubbed.items()})
        if error is not None:
            message = credentials.scrub_body(message_of(error).encode(errors="replace"), secrets)
            fields["error"] = encode({"type": type(error).__name__, "message": message.decode()})
        meta = {
            "provider": provider,
            "model": model and events.label(model),
            "status": status,
            "method": events.label(self._method),
            "http_status": self._http_status,
            "content_type": events.label(self._content_type) if self._content_type else None,
            **reading.tokens,
            "duration_us": duration_us,
            "observed_from": "agent_process",
            "credentials_removed": (scrubbed != bodies) or None,
        }
        head = events.head(
            "http_call", events.OBSERVED, meta, events.VIA_PROXY, within=self._within
        )
        self.recording.record(head, fields, WHERE, events.VIA_PROXY)
        self._sighting.response_id = reading.response_id
        self._sighting.failed = status == "error"
        return status

    def _decoded_response(self) -> Encoded:
        body = self._response.content()
        if self._decode is None or isinstance(body, Oversize):
            return body
        try:
            decoded = self._decode(body)
        except Exception:  # The bytes are not what their header says. They are the evidence.
            return body
        return decoded if len(decoded) <= MAX_FIELD_BYTES else UNMEASURED


def inflate(body: bytes) -> bytes:
    """Undo gzip or deflate, as far as the body goes and no further than a field could hold."""
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_FIELD_BYTES + 1)


def _readable(body: Encoded) -> bytes:
    return b"" if isinstance(body, Oversize) else body


def _scrubbed(body: Encoded, secrets: list[bytes]) -> Encoded:
    return body if isinstance(body, Oversize) else credentials.scrub_body(body, secrets)


def _as_field(body: Encoded) -> Encoded:
    if isinstance(body, Oversize):
        return body
    try:
        return encode(body.decode())
    except UnicodeDecodeError:
        return encode(body)
