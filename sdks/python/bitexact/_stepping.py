"""Coroutines and generators that pass each step on to the agent's own, and tell a watcher."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from bitexact._context import ACTIVE, enter, restore
from bitexact._watcher import Function, Watcher

# Called at the first step with the function's arguments. Returns the agent's own coroutine or
# generator, and its watcher if it has one.
Start = Callable[..., tuple[Any, Watcher | None]]


def coroutine_function(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        coroutine, watcher = start(*args, **kwargs)
        if watcher is None:
            return await coroutine
        try:
            result = await _in_scope(coroutine, watcher)
        except BaseException as error:
            watcher.failed(error)
            raise
        watcher.returned(result)
        return result

    return wrapper


def generator_function(start: Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator, watcher = start(*args, **kwargs)
        if watcher is None:
            return (yield from generator)
        watcher.generating()
        # `yield from` hands send, throw and close to `_Steps` by Python's own rules.
        steps: Any = _Steps(generator, watcher)
        return (yield from steps)

    return wrapper


def async_generator_function(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator, watcher = start(*args, **kwargs)
        watcher = watcher or Watcher(ACTIVE.get())
        watcher.generating()
        step = _first_step(generator)
        while True:
            try:
                item = await _in_scope(step, watcher)
            except StopAsyncIteration:
                break
            except BaseException as error:
                watcher.failed(error)
                raise
            watcher.yielded(item)
            try:
                step = generator.asend((yield item))
            except GeneratorExit:
                await _close(generator, watcher)
                raise
            except BaseException as error:
                step = generator.athrow(error)
        watcher.returned(None)

    return wrapper


async def _in_scope(awaitable: Awaitable[Any], watcher: Watcher) -> Any:
    token = enter(watcher.scope)
    try:
        return await awaitable
    finally:
        watcher.scope = ACTIVE.get()  # A generator may enter a run, and yield inside it.
        restore(token)


async def _close(generator: AsyncGenerator[Any, Any], watcher: Watcher) -> None:
    try:
        await _in_scope(generator.aclose(), watcher)
    except BaseException as error:
        watcher.failed(error)
        raise
    watcher.closed()


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Keep the loop from tracking the inner generator, or it would close it and us at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class _Steps:
    """Stands in for a generator, and runs each of its steps in the watcher's scope."""

    def __init__(self, generator: Generator[Any, Any, Any], watcher: Watcher) -> None:
        self._generator = generator
        self._watcher = watcher

    def __iter__(self) -> _Steps:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        item = self._step(self._generator.send, value)
        self._watcher.yielded(item)
        return item

    def throw(self, *error: Any) -> Any:
        item = self._step(self._generator.throw, *error)
        self._watcher.yielded(item)
        return item

    def close(self) -> None:
        self._step(self._generator.close)
        self._watcher.closed()

    def _step(self, method: Function, *args: Any) -> Any:
        token = enter(self._watcher.scope)
        try:
            return method(*args)
        except StopIteration as stop:
            self._watcher.returned(stop.value)
            raise
        except BaseException as error:
            self._watcher.failed(error)
            raise
        finally:
            self._watcher.scope = ACTIVE.get()
            restore(token)
