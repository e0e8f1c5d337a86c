"""A recorded tool's call in a replay: it gives what it gave live, and its body does not run."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from functools import lru_cache, partial
from time import time_ns
from typing import Any, NoReturn

from bitexact._context import Scope
from bitexact._errors import ReplayError
from bitexact._replay.errors import error_from, name_and_message
from bitexact._replay.permitted import annotated_classes
from bitexact._replay.player import Player, Served
from bitexact._replay.rebuild import NotRebuilt, rebuild
from bitexact._sightings import TOOL, WRAPPER
from bitexact._tools import Tool, ToolCall
from bitexact._values import Encoded
from bitexact._watcher import ASYNC_GENERATOR, COROUTINE, GENERATOR

_MAX_INTERRUPTS = 1000


class ReplayedCall(ToolCall):
    """It asks the player as it starts. One that is told to go live is an ordinary call."""

    __slots__ = ("_has_asked", "_player", "instead")

    def __init__(self, scope: Scope, tool: Tool, args: Encoded, player: Player) -> None:
        super().__init__(scope, tool, args)
        self._player = player
        self._has_asked = False
        self.instead = None

    def started(self) -> None:
        if not self._has_asked:
            self._has_asked = True
            answer = self._player.ask(TOOL, self._tool.name, self._args, via="record_tool")
            if isinstance(answer, Served):
                self.instead = _Recorded(answer, self._tool, self._player).in_form
                self._recording.sightings.saw_tool(WRAPPER, time_ns(), self._tool.name, self._args)
        if self.instead is None:
            super().started()


@lru_cache(maxsize=1024)
def _classes_of(tool: Tool) -> dict[str, type]:
    return annotated_classes(tool.function)


class _Recorded:
    def __init__(self, served: Served, tool: Tool, player: Player) -> None:
        self._served = served
        self._tool = tool
        self._player = player

    def in_form(self, form: str | None) -> Any:
        """`form` is None for a plain function, which may yet have handed back a coroutine."""
        forms: dict[object, Callable[[], Any]] = {
            COROUTINE: self._awaited,
            GENERATOR: self._generated,
            ASYNC_GENERATOR: self._generated_asynchronously,
        }
        return forms.get(form or str(self._served.meta.get("deferred")), self._returned)()

    def _returned(self) -> Any:
        meta, fields = self._served.meta, self._served.fields
        self._raise_any_failure()
        if meta.get("unfinished"):
            raise ReplayError(f"step {self._served.step} was still running when its run ended")
        return self._rebuilt("result", fields.get("result_types", meta.get("result_class")))

    async def _awaited(self) -> Any:
        await self._wait_if_it_was_cancelled()
        return self._returned()

    def _generated(self) -> Generator[Any, Any, Any]:
        fields = self._served.fields
        # `yield from` would hand a `send` to the list.
        for item in self._items():  # noqa: UP028
            yield item
        self._raise_any_failure()
        self._check_finished()
        mark = fields.get("returned_types")
        return self._rebuilt("returned", mark) if "returned" in fields else None

    async def _generated_asynchronously(self) -> AsyncGenerator[Any, Any]:
        for item in self._items():
            yield item
        await self._wait_if_it_was_cancelled()
        self._raise_any_failure()
        self._check_finished()

    def _items(self) -> list[Any]:
        if "result" not in self._served.fields:  # It failed, or paused, before its first step.
            return []
        if self._served.meta.get("result_class") != "generator":
            self._give_up("the tool was not a generator then")
        items: list[Any] = self._rebuilt("result", self._served.fields.get("result_types", "list"))
        return items

    def _check_finished(self) -> None:
        if self._served.meta.get("unfinished"):
            self._give_up("the agent reads more of the generator than it did then")

    async def _wait_if_it_was_cancelled(self) -> None:
        name, _ = name_and_message(self._served.fields.get("error"))
        if name == "CancelledError" or self._served.meta.get("unfinished"):
            import asyncio

            await asyncio.sleep(self._served.patience_s)
            self._give_up("the agent waits for a call that it gave up on then")

    def _raise_any_failure(self) -> None:
        if self._served.kind == "context":
            self._interrupt()
        if "error" in self._served.fields:
            raise error_from(self._served, self._tool.function, self._player)

    def _interrupt(self) -> NoReturn:
        """LangGraph answers the interrupts that were resumed already, and raises the next."""
        interrupt = None
        with suppress(LookupError, TypeError):
            value = self._served.fields["value"][0]["value"]
            interrupt = partial(sys.modules["langgraph.types"].interrupt, value)
        for _ in range(_MAX_INTERRUPTS):
            if interrupt:
                interrupt()
        self._give_up("the tool paused a LangGraph graph, in a way that cannot be done again")

    def _rebuilt(self, field: str, mark: object) -> Any:
        try:
            return rebuild(self._served.fields.get(field), mark, _classes_of(self._tool))
        except NotRebuilt as error:
            self._give_up(str(error))

    def _give_up(self, why: str) -> NoReturn:
        raise self._player.cannot_serve(self._served, why) from None
