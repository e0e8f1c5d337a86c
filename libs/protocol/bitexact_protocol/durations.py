"""ISO 8601 durations of days, hours, minutes and seconds. A day is 24 hours."""

import re
from functools import lru_cache

from bitexact_protocol.errors import FormatError

SECOND_US = 1_000_000

_UNITS_S = (86400, 3600, 60, 1)
_DURATION = re.compile(
    r"P(?=.)(?:(\d{1,9})D)?(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?", re.ASCII
)


@lru_cache(maxsize=1024)
def duration_us(text: str) -> int:
    match = _DURATION.fullmatch(text)
    if match is None:
        raise FormatError(
            "it must be an ISO 8601 duration in whole days, hours, minutes and seconds, "
            "such as PT2H or P1DT30M"
        )
    counts = (int(count or 0) for count in match.groups())
    return sum(count * unit for count, unit in zip(counts, _UNITS_S, strict=True)) * SECOND_US


def duration_text(time_us: int) -> str:
    """The shortest spelling, rounded up to a second."""
    left = -(-time_us // SECOND_US)
    parts = []
    for unit, letter in zip(_UNITS_S, "DHMS", strict=True):
        count, left = divmod(left, unit)
        parts.append(f"{count}{letter}" if count else "")
    clock = "".join(parts[1:])
    return f"P{parts[0]}T{clock}" if clock else f"P{parts[0] or 'T0S'}"
