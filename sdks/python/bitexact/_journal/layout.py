"""Version 1 of the journal's layout, which every language's SDK shares. No I/O."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from bitexact._clock import rfc3339
from bitexact._ids import RANDOM_ID, RUN_ID, SEQ, is_event_id, is_run_ref, line_start, random_id

LOCK = "lock"
LEASE = "lease"
SOURCES = "sources.json"
BEING_MADE = ".new"
BEING_REMOVED = ".done"

LEASE_S = 30.0

JOURNAL_NAME = re.compile(
    r"v1-[0-9a-f]{16}-[0-9a-f]{16}-(?P<via>[a-z][a-z-]{0,31})(?P<stage>\.new|\.done)?"
)
SEGMENT_NAME = re.compile(r"[0-9]{12}\.ndjson")

# The comma after `seq` shows that the number itself was not cut short.
_LINE_IDS = re.compile(
    f'{{"run":"({RUN_ID})","exec":"({RANDOM_ID})","source":"({RANDOM_ID})","seq":({SEQ}),'
    '("end":true)?'.encode()
)


class OpenSource(NamedTuple):
    """A source that has not ended, and the last number it used."""

    run: str
    exec: str
    source: str
    last: int


def journal_name(time_ns: int, via: str) -> str:
    return f"v1-{time_ns // 1000:016x}-{random_id()}-{via}"


def segment_name(number: int) -> str:
    return f"{number:012d}.ndjson"


def encode_sources(sources: Iterable[OpenSource]) -> bytes:
    return json.dumps([source._asdict() for source in sources], separators=(",", ":")).encode()


def decode_sources(text: bytes) -> list[OpenSource]:
    """Read `sources.json`. A damaged one lists nothing, so that the lines are still shipped."""
    try:
        sources = [OpenSource(*map(row.get, OpenSource._fields)) for row in json.loads(text)]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []
    return [
        source
        for source in sources
        if is_run_ref(f"{source.run}/{source.exec}")
        and is_event_id(f"{source.source}:{source.last!r}")
    ]


class SourceTally:
    """Works out which sources a dead writer left open, from its list and then its lines."""

    def __init__(self, listed: Iterable[OpenSource]) -> None:
        self._open = {source.source: source for source in listed}

    def count(self, line: bytes) -> None:
        """Take account of one line. One without its newline is torn, and ends nothing."""
        ids = _LINE_IDS.match(line)
        if ids is None:
            return
        source, seq = ids[3].decode(), int(ids[4])
        known = self._open.get(source)
        if ids[5] and line.endswith(b"\n"):
            self._open.pop(source, None)
        elif known is None or seq > known.last:
            self._open[source] = OpenSource(ids[1].decode(), ids[2].decode(), source, seq)

    def still_open(self) -> list[OpenSource]:
        return sorted(self._open.values())


def source_gone(dead: OpenSource, *, via: str, time_ns: int) -> bytes:
    """Return the line that reports a dead source. Whoever writes it, it has the same id."""
    source = hashlib.sha256(b"bitexact/v1/gone\x00" + dead.source.encode()).hexdigest()[:16]
    return line_start(dead.run, dead.exec, source) + (
        b'0,"end":true,"at":"%b","kind":"source_gone","prov":"observed","via":"%b",'
        b'"meta":{"source":"%b","last":%d}}\n'
        % (rfc3339(time_ns), via.encode(), dead.source.encode(), dead.last)
    )
