"""Prints a chain's entries, a page at a time."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from bitexact_cli.output import say

_VALUE_CHARACTERS = 160


def print_entries(pages: Iterable[tuple[Any, bytes]], *, full: bool) -> None:
    for page, _ in pages:
        for entry in page["entries"]:
            _print_entry(entry, full)


def print_entries_json(subject: dict[str, Any], pages: Iterable[tuple[Any, bytes]]) -> None:
    """`subject` with an `entries` array, copied from the API's bytes so that values stay exact."""
    out = sys.stdout.buffer
    out.write(json.dumps({**subject, "entries": []}).encode().removesuffix(b"]}"))
    separator = b""
    for page, raw in pages:
        if page["entries"]:
            listed = raw.partition(b'"entries":[')[2].rpartition(b'],"next_cursor":')[0]
            out.write(separator + listed)
            separator = b","
    out.write(b"]}\n")


def _print_entry(entry: dict[str, Any], full: bool) -> None:
    meta = [f"{name}={_word(value)}" for name, value in entry["meta"].items()]
    if "reported_by" in entry:
        meta.append(f"reported_by={_word(entry['reported_by'])}")
    if "caused_by_step" in entry:
        meta.append(f"(follows from step {entry['caused_by_step']})")
    time = _time_of_day(entry.get("at"), entry["ts"])
    say(f"{entry['step']:>4}  {time}  {entry['kind']:<14}  {entry['prov']:<8}  {' '.join(meta)}")
    for name, value in entry["fields"].items():
        text = json.dumps(value, ensure_ascii=False)
        if not full and len(text) > _VALUE_CHARACTERS:
            text = f"{text[:_VALUE_CHARACTERS]}... ({len(text):,} characters)"
        say(f"{'':6}{name}{' (scrubbed)' if name in entry.get('scrubbed', ()) else ''}: {text}")
    for name, why in entry.get("unopened", {}).items():
        say(f"{'':6}{name}: ({why})")


def _time_of_day(at: str | None, ts: str) -> str:
    """When the writer says that it happened, in UTC. A journal may be recorded much later."""
    with suppress(ValueError, OverflowError):
        return f"{datetime.fromisoformat(at or ts).astimezone(UTC):%H:%M:%S.%f}"[:-3]
    return ts[11:23]


def _word(value: object) -> str:
    if isinstance(value, str) and value and " " not in value:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
