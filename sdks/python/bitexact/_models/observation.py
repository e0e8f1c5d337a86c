"""What was seen of one model call, and the `http_call` entry that it makes. No I/O.

The relay, the tap and `bitexact serve` all write this entry.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from time import perf_counter_ns
from typing import NamedTuple
from urllib.parse import urlsplit

from bitexact import _events as events
from bitexact._describe import message_of
from bitexact._limits import MAX_FIELD_BYTES
from bitexact._models import credentials, providers, refusals, usage
from bitexact._models.sigv4 import Headers
from bitexact._values import UNMEASURED, Encoded, Oversize, Spill, encode

WHERE = "model_call"

OK = "ok"
ERROR = "error"
ABANDONED = "abandoned"

Decoder = Callable[[bytes], bytes]


class Ending(NamedTuple):
    status: str
    error: BaseException | None
    duration_us: int


class Entry(NamedTuple):
    meta: dict[str, object]
    fields: dict[str, Encoded]
    status: str
    response_id: str | None


class Observation:
    """Noting bytes costs next to nothing. All reading waits for `entry`.

    The names of headers are in lowercase.
    """

    def __init__(self, method: str, url: str, headers: Headers) -> None:
        self.request = Spill()
        self.response = Spill()
        self.headers = headers
        self.content_type: str | None = None
        self._method = method
        self._url = url
        self._http_status: int | None = None
        self._response_headers: Mapping[str, str] = {}
        self._decode: Decoder | None = None
        self._started_ns = perf_counter_ns()

    def sent_with(self, headers: Headers) -> None:
        """Note headers that a proxy added or replaced, since they may hold credentials too."""
        self.headers = self.headers + [pair for pair in headers if pair not in self.headers]

    def answered(self, status: int, headers: Mapping[str, str], decode: Decoder | None) -> None:
        """`decode` takes the content encoding off the body, if it has one."""
        self._http_status, self._response_headers = status, headers
        self.content_type = headers.get("content-type")
        is_encoded = headers.get("content-encoding", "identity").lower() != "identity"
        self._decode = decode if is_encoded else None

    def ending(self, status: str, error: BaseException | None = None) -> Ending:
        return Ending(status, error, (perf_counter_ns() - self._started_ns) // 1000)

    def secrets(self) -> list[bytes]:
        return credentials.secrets_in(self._url, self.headers)

    def all_secrets(self) -> list[bytes]:
        """Return those of hosted tools too, which takes reading the request."""
        of_tools = credentials.secrets_of_tools(_readable(self.request.content()))
        return credentials.longest_first([*self.secrets(), *of_tools])

    def request_as_recorded(self) -> tuple[str, Encoded]:
        """Return the `url` and the `request` that the entry would have."""
        secrets = credentials.unmistakable(self.all_secrets())
        return self._clean_url(secrets), _as_field(_scrubbed(self.request.content(), secrets))

    def entry(self, ending: Ending, observed_from: str) -> Entry:
        path = urlsplit(self._url).path
        provider = providers.provider_of(path, dict(self.headers))
        request, response = self.request.content(), self._decoded_response()
        reading = usage.read_response(_readable(response), self.content_type)
        status = ending.status
        if status == ABANDONED and reading.finished:
            status = OK  # The client left after the stream's last event.
        is_refusal = reading.failed or (self._http_status or 0) >= 400
        if status == OK and is_refusal:
            status = ERROR
        is_incomplete = (
            status == OK
            and not isinstance(response, Oversize)
            and usage.is_stream(self.content_type, path)
            and not (reading.finished or usage.says_why_it_stopped(response))
        )
        model = (
            usage.model_in_request(_readable(request))
            or providers.model_in_path(provider, path)
            or reading.model
        )

        in_errors = self.all_secrets()
        secrets = credentials.unmistakable(in_errors)
        bodies, scrubbed = {"request": request}, {"request": _scrubbed(request, secrets)}
        if self._http_status is not None:
            bodies["response"] = response
            scrubbed["response"] = _scrubbed(response, in_errors if is_refusal else secrets)
        fields = {"url": encode(self._clean_url(secrets))}
        fields.update({name: _as_field(body) for name, body in scrubbed.items()})
        if ending.error is not None:
            message = credentials.scrub_text(message_of(ending.error), in_errors)
            fields["error"] = encode({"type": type(ending.error).__name__, "message": message})
        meta: dict[str, object] = {
            "provider": provider,
            "model": model and events.label(credentials.scrub_text(model, secrets)),
            "status": status,
            "incomplete": is_incomplete or None,
            "method": events.label(self._method),
            "http_status": self._http_status,
            "content_type": events.label(self.content_type) if self.content_type else None,
            **(refusals.as_meta(self._response_headers) if is_refusal else {}),
            **usage.tokens_in_headers(self._response_headers),
            **reading.tokens,
            "duration_us": ending.duration_us,
            "observed_from": observed_from,
            "credentials_removed": (scrubbed != bodies) or None,
        }
        return Entry(meta, fields, status, reading.response_id)

    def _clean_url(self, secrets: list[bytes]) -> str:
        return credentials.scrub_text(credentials.scrub_url(self._url), secrets)

    def _decoded_response(self) -> Encoded:
        body = self.response.content()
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
