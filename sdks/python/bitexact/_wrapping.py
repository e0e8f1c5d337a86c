"""Wrapping a function of any kind, so that it is watched and yet behaves exactly as before."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType
from typing import Any, NamedTuple

from bitexact import _stepping as stepping
from bitexact._context import ACTIVE, enter, restore
from bitexact._watcher import ASYNC_GENERATOR, COROUTINE, GENERATOR, Begin, Function, Watcher

# Here an instruction makes the coroutine or generator, and a code's flags only describe it. So a
# plain function can bear them, and take the run and the arguments when it is called.
BINDS_AT_THE_CALL = sys.implementation.name == "cpython" and sys.version_info >= (3, 11)


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def wrap(function: Function, begin: Begin, *, brings_its_run: bool = False) -> Function:
    """Return a function of the same kind, name, signature and docstring.

    A coroutine or generator that is made where no run is active begins at its first step instead,
    unless `begin` brings a run of its own.
    """
    kind = _kind_of(function)
    if kind is None:
        wrapper = _plain(function, begin)
    else:
        wrapper = _stepped(function, begin, kind, brings_its_run)
    functools.update_wrapper(wrapper, function)
    wrapper.__name__ = name_of(function)
    return wrapper


def is_plain(function: Function) -> bool:
    return _kind_of(function) is None


class _Pending:
    """A coroutine or generator of the agent's, from its call to its first step."""

    __slots__ = ("begin_later", "form", "made", "watcher")

    def __init__(self, form: str, watcher: Watcher | None, made: Any = None) -> None:
        self.form = form
        self.made = made
        self.watcher = watcher
        self.begin_later: Callable[[], Watcher | None] | None = None

    def start(self) -> tuple[Any, Watcher | None]:
        watcher = self.begin_later() if self.begin_later else self.watcher
        if watcher:
            watcher.started()
            if watcher.instead:
                return watcher.instead(self.form), None
        made, self.made = self.made, None
        return made, watcher

    def __del__(self) -> None:
        if type(self.made) is CoroutineType:  # Whether it was awaited is for ours to say.
            self.made.close()


class _Kind(NamedTuple):
    form: str
    flag: str
    test: str
    function_for: Callable[[stepping.Start], Function]

    def stand_in(self, pending: _Pending) -> Any:
        ours = _stepper(self)(pending)
        for name in ("__name__", "__qualname__"):
            setattr(ours, name, getattr(pending.made, name, "wrapper"))
        return ours


_KINDS: dict[type, _Kind] = {
    AsyncGeneratorType: _Kind(
        ASYNC_GENERATOR,
        "CO_ASYNC_GENERATOR",
        "isasyncgenfunction",
        stepping.async_generator_function,
    ),
    CoroutineType: _Kind(
        COROUTINE, "CO_COROUTINE", "iscoroutinefunction", stepping.coroutine_function
    ),
    GeneratorType: _Kind(
        GENERATOR, "CO_GENERATOR", "isgeneratorfunction", stepping.generator_function
    ),
}


@functools.cache
def _stepper(kind: _Kind) -> Function:
    return kind.function_for(_Pending.start)


def _kind_of(function: Function) -> _Kind | None:
    import inspect

    for candidate in (function, inspect.getattr_static(type(function), "__call__", None)):
        for kind in _KINDS.values():
            if getattr(inspect, kind.test)(candidate):
                return kind
    return None


def _plain(function: Function, begin: Begin) -> Function:
    import inspect

    # Any other function that returns a generator may only be handing on somebody else's.
    is_decorated = not is_plain(inspect.unwrap(function, stop=lambda inner: not is_plain(inner)))

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        watcher = begin(args, kwargs)
        if watcher is None:
            return function(*args, **kwargs)
        watcher.started()
        if watcher.instead:
            return watcher.instead(None)
        token = enter(watcher.scope)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            watcher.failed(error)
            raise
        finally:
            restore(token)
        if type(result) is CoroutineType or (is_decorated and _is_a_fresh_generator(result)):
            kind = _KINDS[type(result)]
            watcher.deferred(kind.form)
            return kind.stand_in(_Pending(kind.form, watcher, result))
        watcher.returned(result)
        return result

    return wrapper


def _is_a_fresh_generator(result: object) -> bool:
    """One that its decorator has primed expects a `send`, which a new one would refuse."""
    import inspect

    if type(result) is GeneratorType:
        return inspect.getgeneratorstate(result) == inspect.GEN_CREATED
    return type(result) is AsyncGeneratorType


def _stepped(function: Function, begin: Begin, kind: _Kind, brings_its_run: bool) -> Function:
    import inspect

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Pending:
        if brings_its_run or ACTIVE.get():
            pending = _Pending(kind.form, begin(args, kwargs))
        else:
            pending = _Pending(kind.form, None)
            pending.begin_later = functools.partial(begin, args, kwargs)
        pending.made = _make(pending.watcher, function, args, kwargs)
        return pending

    if not BINDS_AT_THE_CALL:
        return kind.function_for(lambda *args, **kwargs: call(args, kwargs).start())

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return kind.stand_in(call(args, kwargs))

    code = wrapper.__code__
    flagged = code.replace(co_flags=code.co_flags | getattr(inspect, kind.flag))
    return FunctionType(flagged, globals(), closure=wrapper.__closure__)


def _make(watcher: Watcher | None, function: Function, args: Any, kwargs: Any) -> Any:
    if watcher is None:
        return function(*args, **kwargs)
    token = enter(watcher.scope)  # The function may be another of our wrappers.
    try:
        return function(*args, **kwargs)
    except BaseException as error:  # The arguments do not fit.
        watcher.started()
        if not watcher.instead:
            watcher.failed(error)
        raise
    finally:
        restore(token)
