"""A recorded error as an exception again. The record has only its class and its message."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from bitexact._describe import message_of
from bitexact._events import label
from bitexact._replay.permitted import errors_named
from bitexact._replay.player import Player, Served


def name_and_message(recorded: object) -> tuple[str, str]:
    members = recorded if isinstance(recorded, dict) else {}
    return label(str(members.get("type") or "Error")), str(members.get("message", ""))


def error_from(served: Served, function: Callable[..., Any], player: Player) -> BaseException:
    """Return an error of the recorded class, else one with its name and its nearest base."""
    name, message = name_and_message(served.fields["error"])
    lineage = served.meta.get("error_classes", [f"builtins:{name}"])
    kinds = list(errors_named(lineage, function))
    own = kinds[0] if kinds and kinds[0].__name__ == name else None
    for error in _likely_errors(own, message) if own else ():
        if type(error) is own and message_of(error) == message:
            return error
    # Its class makes the message from attributes, which were not recorded, or is not loaded.
    stand_in: BaseException = Exception(message)
    for base in (*kinds, Exception):
        with suppress(Exception):
            members = {"__str__": lambda _: message, "__module__": base.__module__}
            stand_in = _bare(type(name, (base,), members), (message,))
            break
    if not (own and isinstance(stand_in, own)):
        player.remark(served, f"raises a stand-in for {name}, which could not be made again")
    return stand_in


def _likely_errors(kind: type[BaseException], message: str) -> Iterator[BaseException]:
    for args in _likely_arguments(kind, message):
        with suppress(Exception):
            yield kind(*args) if kind.__module__ == "builtins" else _bare(kind, args)


def _likely_arguments(kind: type[BaseException], message: str) -> Iterator[tuple[object, ...]]:
    numbered = re.fullmatch(r"\[Errno (\d{1,5})\] (.*?)(?:: ('.*'))?", message)
    with suppress(Exception):
        if numbered and issubclass(kind, OSError):
            file = [ast.literal_eval(numbered[3])] if numbered[3] else []
            yield int(numbered[1]), numbered[2], *file
        elif issubclass(kind, KeyError) or (kind is SystemExit and message.isdecimal()):
            yield (ast.literal_eval(message),)
    yield (message,) if message else ()


def _bare(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    """Make one without its class's own code, which takes arguments that are not on the record."""
    built_in: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = built_in.__new__(kind, *args)
    error.args = args
    return error
