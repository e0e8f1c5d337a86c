"""The ways in which `otel_genai_map.json` finds a value on a span. No I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bitexact._otel.spans import Attributes, Span

# An attribute's name, or an object in one of the forms that `_read` tells apart.
Source = str | Mapping[str, Any]
Condition = Mapping[str, Sequence[str]]

_CONTAINER = re.compile(r"\s*[\[{]")
_INDEX = re.compile(r"[0-9]{1,9}")
_MAX_NESTING = 16


def holds(condition: Condition, attributes: Attributes) -> bool:
    """Tell whether any of the attributes has one of its values, in any letter case."""
    return any(
        isinstance(stated := attributes.get(name), str)
        and any(len(stated) == len(value) and stated.lower() == value.lower() for value in values)
        for name, values in condition.items()
    )


def values_of(sources: Iterable[Source], span: Span) -> Iterator[object]:
    return (value for source in sources if (value := _read(source, span)) is not None)


def last_event(span: Span, name: str) -> Attributes:
    return next((stated for event, stated in reversed(span.events) if event == name), {})


def structured(value: object) -> object:
    """Attributes could not nest until lately, so objects and arrays travel as JSON text."""
    if isinstance(value, str) and _CONTAINER.match(value):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):  # Prose, or JSON that a length limit cut short.
            return value
    return value


def _read(source: Source, span: Span) -> object:
    if isinstance(source, str):
        return span.attributes.get(source)
    if holds(source.get("unless", {}), span.attributes):
        return None
    if "constant" in source:
        return source["constant"]
    if "span_name_after" in source:
        return span.name.partition(source["span_name_after"])[2] or None
    if "flattened" in source:
        return _unflattened(span.attributes, f"{source['flattened']}.", source.get("unwrap"))
    if roles := source.get("events"):
        return [
            {"role": roles[name], **said} for name, said in span.events if name in roles
        ] or None
    holder = last_event(span, source["event"]) if "event" in source else span.attributes
    value = holder.get(source["attribute"])
    if "member" in source:
        value = structured(value)
        return value.get(source["member"]) if isinstance(value, Mapping) else None
    return value


def _unflattened(attributes: Attributes, prefix: str, unwrap: str | None) -> object:
    """Return the array that is spelt `<prefix>0.role`, `<prefix>0.content`, `<prefix>1.role`…"""
    tree = _Branch()
    for name, value in attributes.items():
        if not name.startswith(prefix):
            continue
        path = name[len(prefix) :].split(".", _MAX_NESTING)
        if not _INDEX.fullmatch(path[0]):
            continue
        if len(path) > 2 and path[1] == unwrap:
            del path[1]
        tree.put(path, value)
    return tree.plain() or None


class _Branch(dict[str, object]):
    def put(self, path: list[str], value: object) -> None:
        name, *rest = path
        if rest and isinstance(branch := self.setdefault(name, _Branch()), _Branch):
            branch.put(rest, value)
        else:  # A name that is both a value and a branch keeps both.
            self[".".join(path) + ("." if not rest and name in self else "")] = value

    def plain(self) -> object:
        members = {name: v.plain() if isinstance(v, _Branch) else v for name, v in self.items()}
        if all(map(_INDEX.fullmatch, members)):
            return [members[name] for name in sorted(members, key=int)]
        return members
