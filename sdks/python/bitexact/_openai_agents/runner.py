"""What the OpenAI Agents runner knows of a tool call, and leaves off the call's span.

The span of a call that was held looks like that of a tool that returned None, and it names the
tool only as the model does. The SDK has no hook for either. But a span ends inside the runner's own
call, so this reads the runner's variables there. It changes nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from bitexact._tools import recorded_as

_MAX_FRAMES = 24


class Fate(Enum):
    RAN = "ran"
    # It was held or rejected, or the agent stopped before it began.
    NEVER_RAN = "never ran"
    BLOCKED = "blocked by an input guardrail"
    # The span is not the runner's, or the runner is not one that this module knows.
    UNKNOWN = "unknown"


class ToolRun(NamedTuple):
    fate: Fate
    # The other names under which the call may have been observed.
    names: tuple[str, ...] = ()


def tool_run_of(span: Any, raised: BaseException | None) -> ToolRun:
    """Call it while the span is ending. `raised` is the exception that it ends with."""
    frame: Any = sys._getframe()
    for _ in range(_MAX_FRAMES):
        if (frame := frame.f_back) is None:
            break
        read = _READERS.get(frame.f_code.co_name)
        if read and frame.f_locals.get("span") is span:
            try:
                return read(frame.f_locals, span, raised)
            except (AttributeError, LookupError):
                break
    return ToolRun(Fate.UNKNOWN)


def _function_tool(held: Mapping[str, Any], span: Any, raised: BaseException | None) -> ToolRun:
    task, tool = held["task_state"], held["func_tool"]
    has_failed = raised is not None or span.error is not None
    if task.invoke_task is None:
        if has_failed:
            was_blocked = type(raised).__name__ == "ToolInputGuardrailTripwireTriggered"
        else:  # Only a guardrail answers in the tool's place without an error.
            was_blocked = getattr(held["result"], "output", held["result"]) is not None
        return ToolRun(Fate.BLOCKED if was_blocked else Fate.NEVER_RAN)
    if not has_failed and not task.in_post_invoke_phase:
        return ToolRun(Fate.NEVER_RAN)  # An agent as a tool, paused. It resumes in a new span.
    mcp_binding = getattr(tool, "_mcp_tool_binding", None) or (None, None)
    names = (tool.name, recorded_as(getattr(tool, "__wrapped__", None)), mcp_binding[1])
    return ToolRun(Fate.RAN, tuple(name for name in names if name))


def _built_in_tool(held: Mapping[str, Any], span: Any, raised: BaseException | None) -> ToolRun:
    """A shell, patch or custom tool. A computer tool is never held, and has no `current_item`."""
    action = held["fn"]
    cells = dict(zip(action.__code__.co_freevars, action.__closure__, strict=True))
    call_id = cells["current_item"].cell_contents.call_id
    invocation = cells["context_wrapper"].cell_contents._tool_invocations.get(call_id)
    return ToolRun(Fate.RAN if invocation and invocation.executed else Fate.NEVER_RAN)


_READERS = {"_run_single_tool": _function_tool, "with_tool_function_span": _built_in_tool}
