"""Times as events state them: RFC 3339, in UTC, to the microsecond."""

from __future__ import annotations

import time

_latest = (-1, b"")


def rfc3339(time_ns: int) -> bytes:
    global _latest
    second, fraction_ns = divmod(time_ns, 1_000_000_000)
    known, template = _latest
    if second != known:  # Formatting a date costs more than the rest of an event's envelope.
        template = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second)).encode() + b".%06dZ"
        _latest = (second, template)
    return template % (fraction_ns // 1000)
