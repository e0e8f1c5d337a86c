"""The shapes that arguments must have. Each rule returns what is wrong, or None."""

from __future__ import annotations

from collections.abc import Callable

from bitexact._errors import BadArgument
from bitexact._events import is_label
from bitexact._limits import MAX_LABEL_BYTES

Rule = Callable[[str, object], BadArgument | None]


def string(name: str, value: object) -> BadArgument | None:
    if isinstance(value, str):
        return None
    return BadArgument(name, value, f"must be a string, not {type(value).__name__}", TypeError)


def text(name: str, value: object) -> BadArgument | None:
    if isinstance(value, str) and not value.strip(" \t\r\n"):
        return BadArgument(name, value, "must not be empty")
    return string(name, value)


def label(name: str, value: object) -> BadArgument | None:
    if (bad := text(name, value)) or is_label(value):
        return bad
    problem = f"must be at most {MAX_LABEL_BYTES} bytes of UTF-8, without control characters"
    return BadArgument(name, value, problem)


def texts(name: str, value: object) -> BadArgument | None:
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        return BadArgument(name, value, "must be a list of strings", TypeError)
    if any(text(name, item) for item in value):
        return BadArgument(name, value, "must not hold an empty string")
    return None


def one_of(*choices: str) -> Rule:
    def rule(name: str, value: object) -> BadArgument | None:
        if (bad := string(name, value)) or value in choices:
            return bad
        return BadArgument(name, value, f"must be one of {', '.join(choices)}")

    return rule


def optional(rule: Rule) -> Rule:
    return lambda name, value: None if value is None else rule(name, value)
