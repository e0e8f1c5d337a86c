"""Wrapping a function of any kind, so that it is watched and yet behaves exactly as before."""

from __future__ import annotations

import functools
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import CoroutineType
from typing import Any

from bitexact._context import ACTIVE, Scope, enter, restore

Function = Callable[..., Any]


class Watcher:
    """Told how one call goes. The call's own code runs in `scope`; this base only sets that."""

    __slots__ = ("scope",)

    def __init__(self, scope: Scope | None) -> None:
        self.scope = scope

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


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def wrap(function: Function, begin: Begin) -> Function:
    """Return a function of the same kind, name, signature and docstring."""
    wrapper = functools.wraps(function)(_wrapper_maker(function)(function, begin))
    wrapper.__name__ = name_of(function)
    return wrapper


def is_plain(function: Function) -> bool:
    return _wrapper_maker(function) is _plain


def _wrapper_maker(function: Function) -> Callable[[Function, Begin], Function]:
    import inspect

    for candidate in (function, inspect.getattr_static(type(function), "__call__", None)):
        if inspect.isasyncgenfunction(candidate):
            return _async_generator
        if inspect.iscoroutinefunction(candidate):
            return _coroutine
        if inspect.isgeneratorfunction(candidate):
            return _generator
    return _plain


def _plain(function: Function, begin: Begin) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        watcher = begin(args, kwargs)
        if watcher is None:
            return function(*args, **kwargs)
        token = enter(watcher.scope)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            watcher.failed(error)
            raise
        finally:
            restore(token)
        if type(result) is CoroutineType:  # An async function behind a plain decorator.
            return _awaited(result, watcher)
        watcher.returned(result)
        return result

    return wrapper


def _coroutine(function: Function, begin: Begin) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        watcher = begin(args, kwargs)
        if watcher is None:
            return await function(*args, **kwargs)
        return await _awaited(_started(watcher, function, args, kwargs), watcher)

    return wrapper


def _generator(function: Function, begin: Begin) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        watcher = begin(args, kwargs)
        if watcher is None:
            return (yield from function(*args, **kwargs))
        watcher.generating()
        # `yield from` hands send, throw and close to `_Steps` by Python's own rules.
        steps: Any = _Steps(_started(watcher, function, args, kwargs), watcher)
        return (yield from steps)

    return wrapper


def _async_generator(function: Function, begin: Begin) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        watcher = begin(args, kwargs) or Watcher(ACTIVE.get())
        watcher.generating()
        generator = _started(watcher, function, args, kwargs)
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


def _started(watcher: Watcher, function: Function, args: Any, kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except BaseException as error:  # The arguments do not fit.
        watcher.failed(error)
        raise


async def _awaited(awaitable: Awaitable[Any], watcher: Watcher) -> Any:
    try:
        result = await _in_scope(awaitable, watcher)
    except BaseException as error:
        watcher.failed(error)
        raise
    watcher.returned(result)
    return result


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
