"""A recorded error as an exception again. The record has only its type's name and its message."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from bitexact._describe import message_of
from bitexact._events import label
from bitexact._replay.permitted import error_named


def name_and_message(recorded: object) -> tuple[str, str]:
    members = recorded if isinstance(recorded, dict) else {}
    return label(str(members.get("type") or "Error")), str(members.get("message", ""))


def error_from(recorded: object, function: Callable[..., Any]) -> Exception:
    """Return an error of the recorded class, or else of a stand-in that has its name."""
    name, message = name_and_message(recorded)
    kind = error_named(name, function) or type(name, (Exception,), {})
    for error in _likely_errors(kind, message):
        if type(error) is kind and message_of(error) == message:
            return error
    # Its class makes the message from attributes, which were not recorded.
    for base in (kind, Exception):
        with suppress(Exception):
            members = {"__str__": lambda _: message, "__module__": kind.__module__}
            return _bare(type(name, (base,), members), (message,))
    return Exception(message)


def _likely_errors(kind: type[Exception], message: str) -> Iterator[Exception]:
    for args in _likely_arguments(kind, message):
        with suppress(Exception):
            yield kind(*args) if kind.__module__ == "builtins" else _bare(kind, args)


def _likely_arguments(kind: type[Exception], message: str) -> Iterator[tuple[object, ...]]:
    numbered = re.fullmatch(r"\[Errno (\d{1,5})\] (.*?)(?:: ('.*'))?", message)
    with suppress(Exception):
        if numbered and issubclass(kind, OSError):
            file = [ast.literal_eval(numbered[3])] if numbered[3] else []
            yield int(numbered[1]), numbered[2], *file
        elif issubclass(kind, KeyError):
            yield (ast.literal_eval(message),)
    yield (message,) if message else ()


def _bare(kind: type[Exception], args: tuple[object, ...]) -> Exception:
    """Make one without its class's own code, which takes arguments that are not on the record."""
    built_in: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: Exception = built_in.__new__(kind, *args)
    error.args = args
    return error
