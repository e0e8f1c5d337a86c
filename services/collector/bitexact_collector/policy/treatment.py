"""What a policy does to one field. The collector and `bitexact capture test` both ask here."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from bitexact_collector.policy.rules import KEEP, Rule, deciding
from bitexact_collector.policy.scrub import Scrub, UnreadableError, scrubbed
from bitexact_protocol.commitment import HASH_ONLY, SCRUBBED
from bitexact_protocol.limits import MAX_VALUE_BYTES

# Where an MCP result holds what its tool returned. A server puts what is no object under
# `result`, and some frameworks report the blocks of `content` alone.
_MCP_WRAPPINGS = (
    (),
    ("content", "text"),
    ("content", "resource", "text"),
    ("text",),
    ("structuredcontent",),
    ("structuredcontent", "result"),
    ("structured_content",),
    ("structured_content", "result"),
)


class Treatment(NamedTuple):
    # KEEP, SCRUBBED or HASH_ONLY. A scrub that finds nothing keeps, and one that is unsure hashes.
    custody: str
    value: bytes
    rules: list[Rule]


def treat(
    rules: Sequence[Rule],
    kind: str,
    meta: Mapping[str, Any],
    workflows: Collection[str] | None,
    field: str,
    value: bytes,
    most_bytes: int = MAX_VALUE_BYTES,
) -> Treatment:
    found = deciding(rules, kind, tool_in(meta), field, workflows)
    if any(rule.action == HASH_ONLY for rule in found):
        return Treatment(HASH_ONLY, value, found)
    if not (scrubs := [rule.scrub for rule in found if rule.scrub]):
        return Treatment(KEEP, value, found)
    if (kind, field) == ("tool_call", "result"):
        scrubs = [_through_mcp_wrappings(scrub) for scrub in scrubs]
    try:
        left = scrubbed(value, scrubs, is_stream=_is_stream(kind, meta, field, value))
    except UnreadableError:
        return Treatment(HASH_ONLY, value, found)
    if left == value:
        return Treatment(KEEP, value, found)
    if len(left) > most_bytes:
        return Treatment(HASH_ONLY, value, found)
    return Treatment(SCRUBBED, left, found)


def tool_in(meta: Mapping[str, Any]) -> str | None:
    return tool if isinstance(tool := meta.get("tool"), str) else None


def _through_mcp_wrappings(scrub: Scrub) -> Scrub:
    if not all(scrub.paths):  # It covers the whole value.
        return scrub
    paths = tuple(wrapping + path for path in scrub.paths for wrapping in _MCP_WRAPPINGS)
    return Scrub(paths, scrub.patterns)


def _is_stream(kind: str, meta: Mapping[str, Any], field: str, value: bytes) -> bool:
    """Bedrock streams binary events, and Gemini may stream one long JSON array."""
    if kind != "http_call" or field != "response":
        return False
    return "event" in str(meta.get("content_type")).lower() or value.startswith(b'"[')
