"""Every event that is sent, and what it says. To add an act's event, add its row to `_SOURCES`.

An event takes only the members that its row names, so nothing new in a header leaves by itself.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from bitexact_protocol import kinds
from bitexact_protocol.alerts import AlertChange
from bitexact_protocol.event_rules import is_name, is_random_id, is_seq
from bitexact_protocol.log import Checkpoint
from bitexact_protocol.messages.facts import Fact, Notable
from bitexact_protocol.names import Execution, family
from bitexact_protocol.note import Note
from bitexact_runtime.clock import rfc3339

PREFIX = "ai.bitexact."
CHECKPOINT = f"{PREFIX}log.checkpoint"
TEST = f"{PREFIX}events.test"

_WORD = re.compile(r"[A-Za-z0-9_.:-]{1,64}")


def _is_word(value: object) -> bool:
    return isinstance(value, str) and _WORD.fullmatch(value) is not None


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(map(is_name, value))


@dataclass(frozen=True)
class _Source:
    type: str
    kind: str
    # The families of chains on which the entry means this. None stands for all.
    families: tuple[str, ...] | None
    # Each member of `meta` that is passed on, if it has this shape.
    members: Mapping[str, Callable[[object], bool]]
    # The names that some of them take, where the event has a member of that name already.
    renamed: tuple[tuple[str, str], ...] = ()


_OF_A_RUN = ("run", "custody")
_CAUSE = {"cause": _is_word, "where": is_name}
_HEAD = {"count": is_seq, "head": _is_word}
_SOURCES = (
    _Source("run.sealed", kinds.SEAL, ("run",), {"by": _is_word}),
    _Source("run.repaired", kinds.SOURCE_GONE, _OF_A_RUN, {"source": is_random_id, "last": is_seq}),
    _Source(
        "run.forked",
        kinds.FORK_LINKED,
        ("run",),
        {"chain": _is_text, "count": is_seq, "hash": _is_word},
        (("chain", "parent_chain"), ("count", "parent_count"), ("hash", "parent_hash")),
    ),
    _Source(
        "run.redacted",
        kinds.REDACTED,
        None,
        {"chain": _is_text, "step": is_seq, "fields": _are_names},
        (("chain", "redacted_chain"), ("step", "redacted_step")),
    ),
    _Source("run.purged", kinds.PURGED, ("custody",), _HEAD),
    _Source("evidence.exported", kinds.EXPORTED, ("custody",), {**_HEAD, "withheld": _are_names}),
    _Source(
        "capture.gap",
        kinds.GAP,
        _OF_A_RUN,
        {**_CAUSE, "source": is_random_id, "first": is_seq, "last": is_seq},
    ),
    _Source(
        "refusal.recorded",
        kinds.REFUSED,
        ("refusals",),
        {**_CAUSE, "workflow": is_name, "version": is_name, "environment": is_name},
    ),
)
_BY_KIND = {source.kind: source for source in _SOURCES}

TYPES = (
    *(PREFIX + source.type for source in _SOURCES),
    f"{PREFIX}alert.opened",
    f"{PREFIX}alert.resolved",
    CHECKPOINT,
    TEST,
)


class Event(msgspec.Struct, kw_only=True):
    """A CloudEvent, in the JSON format."""

    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: str
    datacontenttype: str = "application/json"
    data: dict[str, Any]


decode_event = msgspec.json.Decoder(Event).decode


def selected_types(patterns: Sequence[str]) -> frozenset[str]:
    """The types that a destination gets. Checkpoints go only to one that asks."""
    if not patterns:
        return frozenset(TYPES) - {CHECKPOINT}
    return frozenset(t for t in TYPES if any(fnmatchcase(t, pattern) for pattern in patterns))


def events_of_fact(
    origin: str, fact: Fact, openers: Collection[tuple[str, str]]
) -> Iterator[Event]:
    """`openers` has the run's chain and the source, for each gone source that opened its run."""
    execution = Execution.of_chain(fact.chain)
    for entry in fact.notable:
        source = _BY_KIND.get(entry.kind)
        if source is None or (source.families and family(fact.chain) not in source.families):
            continue
        if entry.kind == kinds.SOURCE_GONE and not (
            execution and (execution.chain, entry.meta.get("source")) in openers
        ):
            continue
        subject = execution.ref if execution else fact.chain
        data = _place(fact, entry, execution) | _members(source, entry)
        # With the time in it, a store that was restored gives no old id to a new event.
        identity = f"{fact.chain}\n{entry.step}\n{fact.last_ts_us}"
        yield _event(origin, PREFIX + source.type, identity, subject, fact.last_ts_us, data)


def event_of_alert(origin: str, change: AlertChange) -> Event:
    alert = change.alert
    data = {
        "alert_id": alert.id,
        "kind": alert.kind,
        "severity": alert.severity,
        "subject": alert.subject,
        "summary": alert.summary,
        "opened_at": rfc3339(alert.opened_us),
    }
    type_, identity = f"{PREFIX}alert.{change.change}", f"{alert.id}\n{change.ts_us}"
    return _event(origin, type_, identity, alert.kind, change.ts_us, data)


def event_of_checkpoint(signed: bytes, now_us: int) -> Event:
    found = Checkpoint.parse(Note.parse(signed).text)
    data = {
        "origin": found.origin,
        "size": found.size,
        "root": found.root.hex(),
        "checkpoint": signed.decode(),
    }
    return _event(found.origin, CHECKPOINT, found.text, "log", now_us, data)


def event_for_a_test(origin: str, key: str, now_us: int) -> Event:
    return _event(origin, TEST, key, "test", now_us, {"test": True})


def _place(fact: Fact, entry: Notable, execution: Execution | None) -> dict[str, Any]:
    data: dict[str, Any] = {"chain": fact.chain, "step": entry.step}
    if execution:
        data |= {"run_id": execution.run, "exec": execution.exec, "ref": execution.ref}
    elif family(fact.chain) == "refusals":
        data["run_id"] = unquote(fact.chain.partition("/")[2]) or None
    if entry.kind == kinds.SEAL:  # Nothing follows it, so the fact's head is the run's.
        data |= {"count": fact.count, "head": fact.head}
    return data


def _members(source: _Source, entry: Notable) -> dict[str, Any]:
    return {
        dict(source.renamed).get(name, name): entry.meta[name]
        for name, fits in source.members.items()
        if fits(entry.meta.get(name))
    }


def _event(
    origin: str, type_: str, identity: str, subject: str, time_us: int, data: dict[str, Any]
) -> Event:
    digest = sha256(f"{origin}\n{type_}\n{identity}".encode()).hexdigest()
    return Event(
        id=f"evt_{digest[:32]}",
        source=f"urn:bitexact:log:{quote(origin)}",
        type=type_,
        subject=subject,
        time=rfc3339(time_us),
        data=data,
    )
