"""JSON as a tree that can be written back with its numbers and repeated names as they were."""

import json
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Number:
    text: str


@dataclass(slots=True)
class Object:
    members: list[tuple[str, "Node"]]


Node = Object | list["Node"] | str | Number | bool | None

_decoder = json.JSONDecoder(
    object_pairs_hook=Object,
    parse_int=Number,
    parse_float=Number,
    parse_constant=Number,
    strict=False,
)
_quote = json.JSONEncoder(ensure_ascii=False).encode


def parse(text: str) -> Node:
    """Raises ValueError or RecursionError."""
    node: Node = _decoder.decode(text)
    return node


def write(node: Node) -> str:
    if isinstance(node, Object):
        return "{" + ",".join([f"{_quote(name)}:{write(v)}" for name, v in node.members]) + "}"
    if isinstance(node, list):
        return "[" + ",".join([write(item) for item in node]) + "]"
    return node.text if isinstance(node, Number) else _quote(node)
