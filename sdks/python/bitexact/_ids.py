"""The ids of runs, executions, sources and events, and the way a line starts with them."""

from __future__ import annotations

import os
import re

RUN_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
RANDOM_ID = r"[0-9a-f]{16}"
SEQ = r"(?:0|[1-9][0-9]{0,17})"


def random_id() -> str:
    return os.urandom(8).hex()


def is_run_id(value: object) -> bool:
    return _matches(RUN_ID, value)


def is_run_ref(value: object) -> bool:
    """Tell whether this is `<id>/<exec>`, which names one execution."""
    return _matches(f"{RUN_ID}/{RANDOM_ID}", value)


def is_run_name(value: object) -> bool:
    """Tell whether this is an id, or an id with the first digits of a later execution."""
    return _matches(f"{RUN_ID}(?:-[0-9a-f]{{8}})?", value)


def is_event_id(value: object) -> bool:
    """Tell whether this is `<source>:<seq>`."""
    return _matches(f"{RANDOM_ID}:{SEQ}", value)


def line_start(run: str | None, execution: str | None, source: str) -> bytes:
    """Return an event's line up to its `seq`. A reader finds these ids even in a torn line."""
    ids = (("run", run), ("exec", execution), ("source", source))
    named = "".join([f'"{name}":"{value}",' for name, value in ids if value is not None])
    return f'{{{named}"seq":'.encode()


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None
