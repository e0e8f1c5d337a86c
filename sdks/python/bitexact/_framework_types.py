"""The frameworks' own objects that reach a tool, told by name so that none has to be imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

# An argument of such a type is the framework's: a whole state, a client, often a credential.
_INJECTED = frozenset(
    {
        "agents.RunContextWrapper",
        "langchain_core.InjectedToolArg",
        "langchain_core.RunnableConfig",
        "langchain_core._DirectlyInjectedToolArg",
        "pydantic_ai.RunContext",
    }
)
_PACKAGES = frozenset(name.partition(".")[0] for name in _INJECTED)

# Each of these may catch a tool's exception, and hand it to the model as the tool's result.
_CATCHING = (
    *("agents", "autogen_agentchat", "autogen_core", "claude_agent_sdk", "crewai", "google.adk"),
    *("langchain", "langchain_core", "langgraph", "llama_index", "mcp", "pydantic_ai"),
)


def was_caught_by_a_framework(error: BaseException) -> bool:
    """A traceback starts at the frame that caught its error."""
    trace = error.__traceback__
    module = f"{trace.tb_frame.f_globals.get('__name__')}." if trace else ""
    return module.startswith(tuple(f"{package}." for package in _CATCHING))


def injected_parameters(function: Callable[..., Any]) -> frozenset[str]:
    """Name the parameters that a framework fills in, rather than the model."""
    if not any(package in sys.modules for package in _PACKAGES):
        return frozenset()
    return frozenset(name for name, hint in hints_of(function).items() if is_injected(hint))


def is_injected(hint: Any) -> bool:
    import typing

    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    kind = origin or hint
    if not _INJECTED.isdisjoint(_lineage(kind if isinstance(kind, type) else type(kind))):
        return True
    # `Annotated[dict, InjectedState]` and `ToolRuntime | None`, but not a list of either.
    is_a_choice = origin in (typing.Annotated, typing.Union, type(int | None))
    return is_a_choice and any(map(is_injected, parts))


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the annotations of a callable's parameters, leaving out any that has no value yet."""
    import inspect
    import typing

    hints: dict[str, Any] = {}
    with suppress(TypeError, ValueError):  # Some built-ins have no signature.
        parameters = inspect.signature(function).parameters.values()
        while isinstance(function := inspect.unwrap(function), functools.partial):
            function = function.func
        for parameter in [p for p in parameters if p.annotation is not p.empty]:
            alone = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
            with suppress(Exception):
                names = getattr(function, "__globals__", {})
                hints.update(typing.get_type_hints(alone, names, include_extras=True))
    return hints


def interrupts_in(error: BaseException | None) -> list[Any] | None:
    """If LangGraph raised this to pause its graph, return the interrupts that it carries."""
    lineage = _lineage(type(error))
    if "langgraph.GraphInterrupt" in lineage and error is not None:
        return list(error.args[0])
    return [] if "langgraph.GraphDrained" in lineage else None


def command_in(error: BaseException | None) -> object:
    """If LangGraph raised this to hand a result to the parent graph, return that result."""
    is_a_result = "langgraph.ParentCommand" in _lineage(type(error))
    return error.args[0] if is_a_result and error is not None else None


def describe_interrupts(interrupts: list[Any]) -> list[dict[str, object]]:
    return [{"id": interrupt.id, "value": interrupt.value} for interrupt in interrupts]


def _lineage(kind: type) -> set[str]:
    return {f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
