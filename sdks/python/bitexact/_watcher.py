"""What a wrapped function tells of each of its calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bitexact._context import Scope

Function = Callable[..., Any]

# The forms that a call's result may take, besides a plain value.
COROUTINE, GENERATOR, ASYNC_GENERATOR = "coroutine", "generator", "async_generator"


class Watcher:
    """Told how one call goes. The call's own code runs in `scope`; this base only sets that."""

    __slots__ = ("scope",)

    # If `started` sets this, the call's own code does not run and the watcher is told no more.
    # Given the function's form, it returns what stands for the function's result.
    instead: Callable[[str | None], Any] | None = None

    def __init__(self, scope: Scope | None) -> None:
        self.scope = scope

    def started(self) -> None:
        """The call's own code is about to run. A coroutine's or a generator's may never."""

    def deferred(self, form: str) -> None:
        """It only made a coroutine or a generator, so it is `started` again, or never."""

    def generating(self) -> None:
        """The call is a generator's, so `yielded` and `closed` may follow."""

    def yielded(self, item: object) -> None:
        """The generator gave an item."""

    def returned(self, result: object) -> None:
        """The call is over."""

    def failed(self, error: BaseException) -> None:
        """The call is over, by an exception."""

    def closed(self) -> None:
        """The generator was closed before its end."""


# Given a call's arguments, returns its watcher, or None to leave the call alone.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Watcher | None]
