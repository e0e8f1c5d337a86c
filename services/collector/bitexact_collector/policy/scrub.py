"""Taking parts out of a value, through any JSON and event streams that its texts hold. No I/O."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import regex

from bitexact_collector.policy import json_tree, streams
from bitexact_collector.policy.json_tree import Node, Number, Object

REMOVED = "[scrubbed]"

Path = tuple[str, ...]

# A pattern such as `\S+@\S+` takes hours on an encoded image. One that is linear never gets near.
_PATIENCE_S = 0.1
_PATIENCE_S_PER_CHARACTER = 1e-6
_LONG_TEXT = 64 * 1024
_LOOKS_LIKE_JSON = regex.compile(r"\s*+[\[{]")
# These find members in JSON text however many times it was quoted.
_SPACE = r"(?:\s|\\++[nrt])*+"
_HOLDS_ITEMS = rf'\\*+"{_SPACE}:{_SPACE}[\[{{]{_SPACE}[^\]}}]'
_LOGPROBS = regex.compile(rf"logprobs(?:Result|_result)?{_HOLDS_ITEMS}")
_TOKEN = regex.compile(rf'"(?:decoded_)?tokens?\\*+"{_SPACE}:')
_TOKEN_IDS = regex.compile(rf"token_ids{_HOLDS_ITEMS}")


class UnreadableError(Exception):
    """The value may hold what is to be scrubbed, where it cannot be taken out."""


@dataclass(frozen=True)
class Scrub:
    """Removes what each path leads to or, with patterns, only their matches within it."""

    paths: tuple[Path, ...]
    patterns: tuple[regex.Pattern[str], ...]


def scrubbed(value: bytes, scrubs: Sequence[Scrub], *, is_stream: bool = False) -> bytes:
    """Return the JSON text as it was if nothing in it is to go. Raises UnreadableError."""
    try:
        node = json_tree.parse(value.decode())
        before = json_tree.write(node)
        for scrub in scrubs:
            for path in scrub.paths:
                node = _Pass(scrub.patterns, is_stream).visit(node, path)
        after = json_tree.write(node)
    except (RecursionError, TimeoutError):
        raise UnreadableError from None
    if after == before:
        return value
    if (_LOGPROBS.search(after) and _TOKEN.search(after)) or _TOKEN_IDS.search(after):
        raise UnreadableError  # They spell the text out again, a token at a time.
    return after.encode(errors="backslashreplace")


@dataclass
class _Pass:
    patterns: tuple[regex.Pattern[str], ...]
    is_stream: bool

    def visit(self, node: Node, path: Path) -> Node:
        if not path and not self.patterns:
            return REMOVED
        if isinstance(node, Object):
            return self._object(node, path)
        if isinstance(node, list):
            return [self._child(item, index, path) for index, item in enumerate(node)]
        if isinstance(node, str):
            return self._text(node, path)
        if isinstance(node, Number) and not path and self._without(node.text) != node.text:
            return REMOVED
        return node

    def _object(self, node: Object, path: Path) -> Node:
        match node.members:
            case [("$literal", Object() as inner)]:
                return Object([("$literal", self._members(inner, path))])
            case [("$base64", str(encoded))]:
                with suppress(ValueError):
                    self._check_bytes(b64decode(encoded), path)
                    return node
            case [("$repr", str(text))] if _mentions(text, path):
                raise UnreadableError
        return self._members(node, path)

    def _members(self, node: Object, path: Path) -> Object:
        return Object(
            [
                (name if path else self._without(name), self._child(value, name, path))
                for name, value in node.members
            ]
        )

    def _child(self, node: Node, step: str | int, path: Path) -> Node:
        for rest in _beyond(step, path):
            node = self.visit(node, rest)
        return node

    def _text(self, text: str, path: Path) -> str:
        if streams.is_event_stream(text):
            text = self._stream(text, path)
        elif _LOOKS_LIKE_JSON.match(text):
            try:
                node = json_tree.parse(text)
            except ValueError:  # Cut short, or a `repr`.
                if _mentions(text, path):
                    raise UnreadableError from None
            else:
                before = json_tree.write(node)
                if isinstance(node, list) and self.is_stream:
                    self._rejoin(node, path)
                after = json_tree.write(self.visit(node, path))
                text = text if after == before else after
        return text if path else self._without(text)

    def _stream(self, stream: str, path: Path) -> str:
        data = streams.data_of(stream)
        events = list(map(_event, data))
        before = list(map(json_tree.write, events))
        self._rejoin(events, path)
        changed = list(data)
        for index, event in enumerate(events):
            node = self.visit(event, path)
            if (after := json_tree.write(node)) != before[index]:
                changed[index] = node if isinstance(node, str) else after
        return stream if changed == data else streams.with_data(stream, changed)

    def _rejoin(self, events: list[Node], path: Path) -> None:
        """Scrub each text whole. If that changes it, its first piece takes all of it."""
        for first, *others in streams.cut_texts(events):
            rests = [path]
            for step in first.route:
                rests = [beyond for rest in rests for beyond in _beyond(step, rest)]
            whole = cleaned = "".join(piece.text for piece in (first, *others))
            for rest in rests:
                cleaned = self._text(cleaned, rest) if rest or self.patterns else cleaned
            if cleaned != whole:
                first.replace(cleaned)
                for piece in others:
                    piece.replace("")

    def _check_bytes(self, content: bytes, path: Path) -> None:
        text = content.decode(errors="replace")
        if self.is_stream or _mentions(text, path) or (not path and self._without(text) != text):
            raise UnreadableError

    def _without(self, text: str) -> str:
        patience_s = _PATIENCE_S + _PATIENCE_S_PER_CHARACTER * len(text)
        for pattern in self.patterns:
            # A pattern must not find anything in what an earlier pass left.
            text = REMOVED.join(
                pattern.sub(REMOVED, part, timeout=patience_s, concurrent=len(part) > _LONG_TEXT)
                for part in text.split(REMOVED)
            )
        return text


def _beyond(step: str | int, path: Path) -> list[Path]:
    """What is left of a path after a member's name or an item's index, each way that it fits."""
    if not path:
        return [path]
    if isinstance(step, int):
        if path[0] == "*":
            return [path[1:]]
        if path[0].isdecimal():
            return [path[1:]] if path[0] == str(step) else []
        return [path]  # A name reaches into every item of a list.
    names = tuple(step.casefold().split("."))  # A flattened name stands for several steps.
    if all(wanted in (name, "*") for wanted, name in zip(path, names, strict=False)):
        return [path[len(names) :]]
    return []


def _mentions(text: str, path: Path) -> bool:
    """Whether text that cannot be taken apart may hold what a path leads to."""
    names = [name for name in path if name != "*" and not name.isdecimal()]
    return bool(names) and names[-1] in text.casefold()


def _event(data: str) -> Node:
    with suppress(ValueError):
        if isinstance(node := json_tree.parse(data), Object):
            return node
    return data
