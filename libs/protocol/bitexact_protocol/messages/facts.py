"""Facts: what a transaction added to a chain, as metadata only.

A fact is a pure function of a stretch of entries. A read model is a fold over facts, so the
same fold rebuilds it from the chains.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from bitexact_protocol import kinds
from bitexact_protocol.event_rules import is_name
from bitexact_protocol.header import Header

_NOTABLE_KINDS = kinds.IDENTIFYING | {kinds.RUN_END, kinds.SOURCE_GONE, kinds.GAP, kinds.REFUSED}


class Notable(msgspec.Struct, gc=False):
    """An entry that changes what its chain stands for, rather than one more step of work."""

    step: int
    kind: str
    source: str | None
    meta: dict[str, Any]


class Fact(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    # Dense from 1. A fact made again from the chains has none.
    position: int = 0
    chain: str
    chain_id: int
    # The chain after these entries.
    count: int
    head: str
    first_ts_us: int
    last_ts_us: int
    # How many of the entries came from hosts.
    events: int = 0
    models: list[str] = []
    notable: list[Notable] = []

    def take_in(self, headers: Iterable[tuple[int, Header]]) -> None:
        """Account for entries, each given with its step."""
        for step, header in headers:
            kind = header.kind
            if header.host is not None:
                self.events += 1
                model = header.meta.get("model")
                if model is not None and model not in self.models and is_name(model):
                    self.models.append(model)
                if kind not in _NOTABLE_KINDS:
                    continue
            if kind != kinds.REGISTERED:
                self.notable.append(Notable(step, kind, header.source, header.meta))


encode = msgspec.json.Encoder().encode
decode_fact = msgspec.json.Decoder(Fact).decode
