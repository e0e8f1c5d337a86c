"""A tool's span and its output, as a report. No I/O."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any

from llama_index.core.tools import BaseTool, FunctionTool, ToolOutput
from llama_index.core.tools.types import BaseToolAsyncAdapter

from bitexact import _reports as reports
from bitexact._governance import ABSENT
from bitexact._reports import Report
from bitexact._secrets import scrub
from bitexact._sightings import TOOL, Call
from bitexact._wrapping import name_of

_METHODS = ("__call__", "call", "acall")


def is_tool_span(span_id: str, instance: object) -> bool:
    return isinstance(instance, BaseTool) and _method_of(span_id) in _METHODS


class ToolSpan:
    def __init__(self, span_id: str, instance: Any, bound: inspect.BoundArguments) -> None:
        self._id = span_id
        self._tool = instance.base_tool if isinstance(instance, BaseToolAsyncAdapter) else instance
        self._bound = bound
        self._name = self._tool.metadata.name or type(self._tool).__name__
        self._function = self._tool.real_fn if isinstance(self._tool, FunctionTool) else None
        # What opens inside this one comes from the user's function, so it is another call.
        self._is_innermost = type(instance) is FunctionTool and _method_of(span_id) != "__call__"
        self._started_ns = time_ns()

    def is_part_of(self, parent: ToolSpan) -> bool:
        return self._tool is parent._tool and not parent._is_innermost

    def returned(self, output: Any) -> Report:
        if not isinstance(output, ToolOutput):
            return self._report(self._given(), output)
        args = output.raw_input
        if _is_args_and_kwargs(args):
            args = self._by_name(args["args"], args["kwargs"])
        if not output.is_error:
            return self._report(args, output.raw_output)
        error = output.exception
        if error is None:
            error = {"type": "ToolError", "message": scrub(output.content)}
        return self._report(args, output.raw_output, error)

    def raised(self, error: BaseException) -> Report:
        return self._report(self._given(), error=error)

    def _report(self, args: object, result: object = ABSENT, error: object = ABSENT) -> Report:
        names = (self._name, name_of(self._function)) if self._function else (self._name,)
        call = Call(TOOL, self._started_ns, names=names, args=args)
        return reports.tool_call(
            self._name, args, result, error, call=call, llamaindex_span_id=self._id
        )

    def _given(self) -> dict[str, object]:
        """As in `raw_input`, a workflow's context is no argument."""
        args = self._by_name(self._bound.args, self._bound.kwargs)
        args.pop(getattr(self._tool, "ctx_param_name", None) or "", None)
        return args

    def _by_name(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
        if not args:
            return dict(kwargs)
        signature = inspect.signature(self._function) if self._function else self._bound.signature
        try:
            named = signature.bind_partial(*args).arguments
        except TypeError:
            named = {"args": args}
        return {**named, **kwargs}


def _method_of(span_id: str) -> str:
    """A span's id is `<class>.<method>-<uuid>`."""
    return span_id.rpartition(".")[2].partition("-")[0]


def _is_args_and_kwargs(raw_input: Mapping[str, object]) -> bool:
    return (
        raw_input.keys() == {"args", "kwargs"}
        and isinstance(raw_input["args"], (tuple, list))
        and isinstance(raw_input["kwargs"], Mapping)
    )
