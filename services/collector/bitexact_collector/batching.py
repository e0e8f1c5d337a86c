"""Cuts events into batches."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bitexact_protocol.event import Committed
from bitexact_protocol.header import header_digest
from bitexact_protocol.limits import MAX_BATCH_EVENTS
from bitexact_protocol.merkle import Tree
from bitexact_protocol.messages.batches import PART_BYTES, encode_events

_FRAMING_BYTES = 32


class Unnumbered(NamedTuple):
    events: int
    root: bytes
    body: bytes


def cut_batches(events: Iterable[Committed]) -> Iterator[Unnumbered]:
    """Each batch fits one broker message, unless a single event does not."""
    group: list[Committed] = []
    size = 0
    for event in events:
        needed = len(event.header) + _FRAMING_BYTES
        for name, _, value in event.openings:
            needed += len(name) + len(value) + _FRAMING_BYTES
        if group and (len(group) == MAX_BATCH_EVENTS or size + needed > PART_BYTES):
            yield _batch(group)
            group, size = [], 0
        group.append(event)
        size += needed
    if group:
        yield _batch(group)


def _batch(events: list[Committed]) -> Unnumbered:
    root = Tree([header_digest(event.header) for event in events]).root
    return Unnumbered(len(events), root, encode_events(events))
