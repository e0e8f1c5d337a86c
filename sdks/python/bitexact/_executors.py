"""Carrying the run through `loop.run_in_executor`, which copies no context variables."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import inspect
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bitexact._context import ACTIVE, Scope, enter, restore
from bitexact._workers import ForWorker

_patched: set[type] = set()


def carry_runs_into_executors() -> None:
    for loop in (asyncio.BaseEventLoop, getattr(sys.modules.get("uvloop"), "Loop", None)):
        if loop is not None and loop not in _patched:
            _patched.add(loop)
            setattr(loop, "run_in_executor", _carrying(loop.run_in_executor))  # noqa: B010


def _carrying(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def run_in_executor(self: Any, executor: Any, func: Any, *args: Any) -> Any:
        # asyncio rejects what is not a plain callable, and must still see that it is not.
        if callable(func) and not inspect.iscoroutinefunction(func):
            if _is_a_process_pool(executor):
                return original(self, executor, ForWorker(func), *args)
            if (scope := ACTIVE.get()) and _runs_here(executor):
                return original(self, executor, _call_in, scope, func, *args)
        return original(self, executor, func, *args)

    return run_in_executor


def _is_a_process_pool(executor: object) -> bool:
    pools = sys.modules.get("concurrent.futures.process")
    return isinstance(executor, getattr(pools, "ProcessPoolExecutor", ()))


def _runs_here(executor: object) -> bool:
    """Other executors may pickle what they are given, and a run cannot be pickled."""
    if executor is None or type(executor) is ThreadPoolExecutor:
        return True
    other_interpreters = getattr(concurrent.futures, "InterpreterPoolExecutor", ())
    return isinstance(executor, ThreadPoolExecutor) and not isinstance(executor, other_interpreters)


def _call_in(scope: Scope, function: Callable[..., Any], *args: Any) -> Any:
    token = enter(scope)
    try:
        return function(*args)
    finally:
        restore(token)
