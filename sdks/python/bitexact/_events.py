"""The text of an event after its ids, within the collector's limits. No I/O."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from bitexact._clock import rfc3339
from bitexact._json import dump, quote
from bitexact._limits import MAX_HEADER_BYTES, MAX_LABEL_BYTES, MAX_LINE_BYTES
from bitexact._values import Encoded, Oversize

OBSERVED = "observed"
ASSERTED = "asserted"

VIA_SDK = "sdk-python"
VIA_GOVERNANCE = "governance"
VIA_PROXY = "proxy"

_NOT_IN_LABELS = "[\x00-\x1f\x7f-\x9f\ud800-\udfff]"
_MAX_CONTENT_BYTES = MAX_LINE_BYTES - MAX_HEADER_BYTES


def is_label(value: object, max_bytes: int = MAX_LABEL_BYTES) -> bool:
    """Tell whether this may stand in an event's clear metadata as it is."""
    return (
        isinstance(value, str) and 0 < len(value) <= max_bytes and label(value, max_bytes) == value
    )


def label(text: str, max_bytes: int = MAX_LABEL_BYTES) -> str:
    """Make a name that we did not choose fit for clear metadata."""
    if not text.isprintable():
        text = re.sub(_NOT_IN_LABELS, "\N{REPLACEMENT CHARACTER}", text[:max_bytes])
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore") or "?"


def head(
    kind: str, prov: str, meta: Mapping[str, object], via: str = VIA_SDK, **links: str | None
) -> bytes:
    """Return an event's clear members. `links` are those such as `within`; None leaves one out."""
    members = {"kind": kind, "prov": prov, "via": via, **links, "meta": _present(meta)}
    return dump(_present(members))[1:-1]


def body(head: bytes, fields: Mapping[str, bytes] | None = None) -> bytes:
    """Return the rest of a line, from `at` to the newline."""
    at = rfc3339(time.time_ns())
    if not fields:
        return b'"at":"%b",%b}\n' % (at, head)
    content = b",".join([b"%b:%b" % (quote(name).encode(), text) for name, text in fields.items()])
    return b'"at":"%b",%b,"fields":{%b}}\n' % (at, head, content)


def gap(
    cause: str,
    where: str,
    *,
    via: str = VIA_SDK,
    detail: Mapping[str, object] | None = None,
    caused_by: str | None = None,
    **meta: object,
) -> bytes:
    meta = {"cause": cause, "where": label(where), **meta}
    fields = {"detail": dump(_present(detail))} if detail else None
    return body(head("gap", OBSERVED, meta, via, caused_by=caused_by), fields)


def oversize_gap(name: str, value: Oversize, where: str, via: str, event_id: str | None) -> bytes:
    detail = {"field": name, "size": value.size, "sha256": value.sha256}
    return gap(
        "oversize", where, via=via, detail=detail, caused_by=event_id, field=name, size=value.size
    )


def fit(fields: Mapping[str, Encoded]) -> tuple[dict[str, bytes], dict[str, Oversize]]:
    """Split fields into those that one line can hold and those that it cannot."""
    kept: dict[str, bytes] = {}
    left_out: dict[str, Oversize] = {}
    room = _MAX_CONTENT_BYTES
    for name, text in fields.items():
        if isinstance(text, Oversize):
            left_out[name] = text
        elif len(text) > room:
            left_out[name] = Oversize.of(text)
        else:
            kept[name] = text
            room -= len(text)
    return kept, left_out


def _present(members: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
