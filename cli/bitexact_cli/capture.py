"""A recorded run's fields, held against a capture policy or against a value."""

import hmac
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bitexact._values import encode
from bitexact_cli.api import Api, segment
from bitexact_collector.policy import json_tree
from bitexact_collector.policy.rules import Rule, deciding
from bitexact_collector.policy.treatment import tool_in, treat
from bitexact_protocol import kinds
from bitexact_protocol.commitment import HASH_ONLY, SCRUBBED, commit_to, hash_only_salt

_PAGE = 1000
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class Effect:
    step: int
    kind: str
    tool: str | None
    field: str
    rules: list[int]
    outcome: str
    # The JSON text that a scrub would leave.
    stored: str | None = None


@dataclass(frozen=True)
class Proof:
    """With the salt, anyone who holds the pack can check the value, and needs no capture key."""

    step: int
    field: str
    spelling: str
    salt: str
    commitment: str


@dataclass(frozen=True)
class HashOnlyField:
    step: int
    field: str
    source: str
    seq: int
    commitment: str

    def opened_by(self, spellings: dict[bytes, str], capture_key: bytes) -> Proof | None:
        salt = hash_only_salt(capture_key, self.source, self.seq, self.field)
        for text, spelling in spellings.items():
            if hmac.compare_digest(commit_to(text, salt), self.commitment):
                return Proof(self.step, self.field, spelling, salt.hex(), self.commitment)
        return None


def entries_of(api: Api, ref: str) -> Iterator[dict[str, Any]]:
    """The entries that a collector wrote. No policy touches the recorder's own."""
    for page, _ in api.pages(f"runs/{segment(ref)}/entries", {"limit": _PAGE}):
        yield from (entry for entry in page["entries"] if "host" in entry)


def effects_on(entries: Iterable[dict[str, Any]], rules: Sequence[Rule]) -> Iterator[Effect]:
    workflows: set[str] | None = None
    for entry in entries:
        step, kind, meta = entry["step"], entry["kind"], entry["meta"]
        if kind == kinds.RUN_META or (kind == kinds.IDENTITY and meta.get("workflow")):
            workflows = (workflows or set()) | set(filter(None, [meta.get("workflow")]))
        tool = tool_in(meta)
        for name, value in entry["fields"].items():
            text = _compact(value).encode(errors="backslashreplace")
            custody, left, found = treat(rules, kind, meta, workflows, name, text)
            numbers = [rule.number for rule in found]
            if custody == SCRUBBED:
                yield Effect(step, kind, tool, name, numbers, custody, left.decode())
            elif name in entry.get("scrubbed", ()) and custody != HASH_ONLY:
                yield Effect(step, kind, tool, name, numbers, "kept, as scrubbed already")
            else:
                yield Effect(step, kind, tool, name, numbers, custody)
        for name, why in entry.get("unopened", {}).items():
            numbers = [rule.number for rule in deciding(rules, kind, tool, name, workflows)]
            outcome = "hash-only already" if why == HASH_ONLY else f"unknown: the value is {why}"
            yield Effect(step, kind, tool, name, numbers, outcome)


def hash_only_fields(entries: Iterable[dict[str, Any]]) -> Iterator[HashOnlyField]:
    for entry in entries:
        for name, commitment in entry.get("commitments", {}).items():
            yield HashOnlyField(entry["step"], name, entry["source"], entry["seq"], commitment)


def spellings_of(given: bytes) -> dict[bytes, str]:
    """The JSON texts that a writer may have made of a value, each with how it reads the value."""
    spellings = {given: "as JSON, byte for byte"}

    def add(text: object, spelling: str) -> None:
        if isinstance(text, bytes):
            spellings.setdefault(text, spelling)

    with suppress(UnicodeDecodeError):
        add(encode(given.decode()), "as text")
        text = given.decode("utf-8-sig")
        add(encode(text.rstrip("\r\n")), "as text, without the end of its line")
        with suppress(ValueError, RecursionError):
            compact = json_tree.write(json_tree.parse(text)).encode(errors="backslashreplace")
            add(text.strip().encode(), "as JSON")
            add(compact, "as JSON")
    add(encode(given), "as bytes")
    return spellings
