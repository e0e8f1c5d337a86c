"""Reads hours, days and time zones as people type them."""

import re
from functools import cache
from zoneinfo import available_timezones

from bitexact_protocol.errors import FormatError
from bitexact_protocol.working_hours import DAY_MINUTES, DAYS, WorkingHours

_TO = r"\s*(?:[-\u2010-\u2015\u2212]|\.\.|\bto\b|\bthrough\b|\bthru\b)\s*"
_TIME = re.compile(r"(\d{1,2})(?:[:.h]?([0-5]\d)(?::00)?|h)?\s*(?:([ap])\.?m\.?)?", re.ASCII)
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {
    **dict.fromkeys(("weekday", "weekdays", "workdays"), DAYS[:5]),
    **dict.fromkeys(("weekend", "weekends"), DAYS[5:]),
    **dict.fromkeys(("all", "daily"), DAYS),
}


def read_working_hours(
    hours: str | None, days: str | None, timezone: str | None
) -> WorkingHours | None:
    if hours is None and days is None:
        if timezone is not None:
            raise FormatError("a timezone goes with hours or days")
        return None
    start, end = ("00:00", "24:00") if hours is None else _read_hours(hours)
    return WorkingHours(
        start,
        end,
        DAYS if days is None else _read_days(days),
        "UTC" if timezone is None else _read_zone(timezone),
    )


def _read_hours(text: str) -> tuple[str, str]:
    times = [_TIME.fullmatch(part) for part in re.split(_TO, " ".join(text.lower().split()))]
    first, last = times if len(times) == 2 else (None, None)
    if first is None or last is None:
        raise FormatError(f"hours must be one span, such as 09:00-17:00, and not {text!r}")
    start, end = _minutes(first) % DAY_MINUTES, _minutes(last) or DAY_MINUTES
    # 9-5 is an office day to most, and twenty hours on a 24-hour clock.
    unmarked = [t for t in (first, last) if not t[3] and t[1][0] != "0" and int(t[1]) <= 12]
    if (unmarked and (first[3] or last[3])) or (last in unmarked and end < start < 13 * 60):
        raise FormatError(f"hours {text!r} can be read two ways; write them as in 09:00-17:00")
    if start == end:
        raise FormatError(f"hours {text!r} end as they start; leave them out for the whole day")
    return f"{start // 60:02}:{start % 60:02}", f"{end // 60:02}:{end % 60:02}"


def _minutes(time: re.Match[str]) -> int:
    hour, minute = int(time[1]), int(time[2] or 0)
    if hour * 60 + minute > DAY_MINUTES or (time[3] and not 1 <= hour <= 12):
        raise FormatError(f"hours: {time[0]!r} is not a time of day")
    if time[3]:
        hour = hour % 12 + (12 if time[3] == "p" else 0)
    return hour * 60 + minute


def _read_days(text: str) -> tuple[str, ...]:
    named: set[str] = set()
    for part in re.findall(r"[^\s,;/&+]+", re.sub(_TO, "-", " ".join(text.lower().split()))):
        if part in _DAY_GROUPS:
            named.update(_DAY_GROUPS[part])
        elif part != "and":
            first, dash, last = part.partition("-")
            start, end = _day(first), _day(last if dash else first)
            named.update((DAYS * 2)[start : start + (end - start) % len(DAYS) + 1])
    if not named:
        raise FormatError("days names no day; write them as in mon-fri or sat,sun")
    return tuple(day for day in DAYS if day in named)


def _day(word: str) -> int:
    stem = word.rstrip(".")
    fitting = [n for n, name in enumerate(_DAY_NAMES) if f"{name}s".startswith(stem)]
    if len(fitting) != 1:
        raise FormatError(f"days: {word!r} is not one day; write them as in mon-fri or sat,sun")
    return fitting[0]


def _read_zone(text: str) -> str:
    spelled = "_".join(text.lower().split())
    if spelled in _zones():
        return _zones()[spelled]
    cities = sorted(name for key, name in _zones().items() if key.endswith(f"/{spelled}"))
    if len(cities) == 1:
        return cities[0]
    raise FormatError(
        f"timezone {text!r} is not an IANA name, such as {' or '.join(cities) or 'Europe/Oslo'}"
    )


@cache
def _zones() -> dict[str, str]:
    # `localtime` would mean another zone on each machine.
    return {name.lower(): name for name in available_timezones() - {"localtime"}} | {"utc": "UTC"}
