"""Reads `data/pack.json` piece by piece: with 100,000 chains' proofs, it is about 100 MB."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bitexact_protocol.errors import FormatError, OversizeError
from bitexact_protocol.header import unique_names
from bitexact_verifier import limits

_ITEM_LIMITS = {"hosts": limits.MAX_HOST_KEYS, "chains": limits.MAX_FILES}
_SPACE = re.compile(r"[ \t\r\n]*")
_parse = json.JSONDecoder(object_pairs_hook=unique_names).raw_decode


def read_listing(chunks: Iterable[bytes]) -> Iterator[tuple[str, Any]]:
    """Yield each member's name and value. Raises FormatError.

    The value of `hosts` or `chains` is an iterator, which is good until the next member is taken.
    """
    text = _Window(chunks)
    names = set()
    for _ in text.elements("{", "}", limits.MAX_LISTING_MEMBERS, "members"):
        name = text.value()
        if not isinstance(name, str) or name in names:
            raise FormatError("a member's name is not a string, or occurs twice")
        names.add(name)
        text.expect(":")
        if name in _ITEM_LIMITS:
            items = (text.value() for _ in text.elements("[", "]", _ITEM_LIMITS[name], name))
            yield name, items
            for _ in items:
                pass
        else:
            yield name, text.value()
    if text.peek():
        raise FormatError("text follows the object")


class _Window:
    """A view that moves along JSON text, and always reaches as far as one value may."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._pieces = codecs.iterdecode(chunks, "utf-8")
        self._text = ""
        self._at = 0
        self._complete = False

    def peek(self) -> str:
        """Pass over white space, and return the next character: none at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._complete or len(self._text) - self._at > limits.MAX_LISTING_VALUE_CHARS:
                return self._text[self._at : self._at + 1]
            self._extend()

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise FormatError(f"it is malformed where {mark!r} is due")
        self._at += 1

    def value(self) -> Any:
        self.peek()
        limit = limits.MAX_LISTING_VALUE_CHARS
        try:
            value, end = _parse(self._text, self._at)
        except FormatError:
            raise
        except (ValueError, RecursionError):
            raise FormatError(f"a value is malformed, or longer than {limit} characters") from None
        if end - self._at > limit:
            raise OversizeError(f"a value is longer than {limit} characters")
        self._at = end
        return value

    def elements(self, opening: str, closing: str, limit: int, what: str) -> Iterator[None]:
        """Stop before each element of an object or array, for the caller to read it."""
        self.expect(opening)
        count = 0
        while self.peek() != closing:
            if count:
                self.expect(",")
            count += 1
            if count > limit:
                raise OversizeError(f"there are more than {limit} {what}")
            yield
        self._at += 1

    def _extend(self) -> None:
        try:
            piece = next(self._pieces, "")
        except UnicodeDecodeError:
            raise FormatError("it is not UTF-8") from None
        self._text, self._at, self._complete = self._text[self._at :] + piece, 0, not piece
