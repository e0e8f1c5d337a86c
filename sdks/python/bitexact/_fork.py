"""`fork`: a run that continues another from one of its steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bitexact import _events as events
from bitexact._context import ACTIVE
from bitexact._errors import BadArgument
from bitexact._governance import ABSENT
from bitexact._ids import is_event_id, is_run_id, is_run_name, is_run_ref, random_id
from bitexact._run import NewRun, Run

_MAX_STEP = 2**53 - 1
_MAX_STEM = 52


def fork(
    parent_run: Run | str,
    at_step: int | str,
    run_id: str | None = None,
    *,
    input: object = ABSENT,
    upstream: str | None = None,
    **identity: Any,
) -> NewRun:
    """Record a run that commits to the start of another, as a `with` or `async with` block.

    `parent_run` is a run, its `ref` or its name. The child commits to the steps before `at_step`,
    or, given what a `record_*` call returned, to the steps through that event. It may be opened
    inside its parent. The other arguments are those of `bitexact.run`.
    """
    source, point = _source(parent_run), _point(at_step)
    if run_id is None:
        run_id = child_id(source["source_run"] if isinstance(source, Mapping) else "run")
    child = NewRun(run_id, identity, input, upstream, may_nest=True)
    if isinstance(source, Mapping) and isinstance(point, Mapping):
        child._fork = {**source, **point}
    child._statement.refused.extend(bad for bad in (source, point) if isinstance(bad, BadArgument))
    return child


def child_id(parent_id: str) -> str:
    return f"{parent_id[:_MAX_STEM]}-fork-{random_id()[:6]}"


def _source(parent: object) -> Mapping[str, str] | BadArgument:
    scope = ACTIVE.get()
    if isinstance(parent, Run):
        if parent._target().opened and is_run_id(parent._target().run):
            return {"source_run": parent._target().run, "source_exec": parent._target().exec}
        return BadArgument("parent_run", type(parent), "must have been opened")
    if isinstance(parent, str) and is_run_ref(parent):
        run_id, _, execution = parent.partition("/")
        return {"source_run": run_id, "source_exec": execution}
    if scope and scope[0].opened and parent == scope[0].run:  # Else it would mean the id's first.
        return {"source_run": scope[0].run, "source_exec": scope[0].exec}
    if isinstance(parent, str) and is_run_name(parent):
        return {"source_run": events.label(parent)}
    return BadArgument("parent_run", parent, "must be a run, its ref or its name")


def _point(at_step: object) -> Mapping[str, object] | BadArgument:
    if type(at_step) is int and 0 <= at_step <= _MAX_STEP:
        return {"at_step": at_step}
    if is_event_id(at_step):
        return {"at_event": str(at_step)}
    return BadArgument(
        "at_step", at_step, "must be a step's number, or what a record call returned"
    )
