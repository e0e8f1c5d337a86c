"""A streamed answer, whose texts come cut into pieces anywhere, across many events. No I/O."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from bitexact_collector.policy.json_tree import Node, Number, Object

_STARTS_AS_EVENTS = re.compile(r"\ufeff?\s*(?::.*\s+)*+(?:data|event|id|retry):")
# Lines of data that follow one another are one event's.
_DATA = re.compile(r"(?<![^\r\n\ufeff])(data: ?)([^\r\n]*(?:(?:\r\n|\r|\n)data:[^\r\n]*)*+)")
_NEXT_LINE = re.compile(r"(?:\r\n|\r|\n)data: ?")
# The members by which providers tell one text's pieces from another's.
_POSITIONS = ("index", "output_index", "content_index")
# Lists in which an item's place in one event says nothing about which text it belongs to.
_UNPLACED = ("choices", "candidates", "tool_calls", "parts")


def is_event_stream(text: str) -> bool:
    return _STARTS_AS_EVENTS.match(text) is not None


def data_of(stream: str) -> list[str]:
    return [_NEXT_LINE.sub("\n", found[2]) for found in _DATA.finditer(stream)]


def with_data(stream: str, data: list[str]) -> str:
    following = iter(data)
    return _DATA.sub(lambda found: found[1] + next(following).replace("\n", "\ndata: "), stream)


@dataclass
class Piece:
    text: str
    # The names and indexes that lead to it from its event.
    route: tuple[str | int, ...]
    replace: Callable[[str], None]


def cut_texts(events: list[Node]) -> list[list[Piece]]:
    """The pieces of each text that several events hold a part of, in order."""
    texts: defaultdict[Hashable, list[Piece]] = defaultdict(list)
    for event in events:
        for position, piece in _pieces(event, (), ()):
            texts[position, _without_places(piece.route)].append(piece)
    # What every event repeats, such as an id, is no text in pieces.
    return [pieces for pieces in texts.values() if len({piece.text for piece in pieces}) > 1]


def _without_places(route: tuple[str | int, ...]) -> tuple[str | int, ...]:
    steps = zip((None, *route), route, strict=False)
    return tuple(step for owner, step in steps if isinstance(step, str) or owner not in _UNPLACED)


def _pieces(
    node: Node, position: tuple[Hashable, ...], route: tuple[str | int, ...]
) -> Iterator[tuple[Hashable, Piece]]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _pieces(item, position, (*route, index))
    elif isinstance(node, Object):
        members = node.members
        position += tuple(  # Gemini leaves a zero out, in some events or in all.
            (len(route), name, value)
            for name, value in members
            if name in _POSITIONS and isinstance(value, Number) and value.text != "0"
        )
        for index, (name, value) in enumerate(members):
            if isinstance(value, str):
                yield position, Piece(value, (*route, name), _setter(members, index))
            else:
                yield from _pieces(value, position, (*route, name))


def _setter(members: list[tuple[str, Node]], index: int) -> Callable[[str], None]:
    def replace(text: str) -> None:
        members[index] = members[index][0], text

    return replace
