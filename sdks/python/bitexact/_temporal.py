"""`temporal_run`: a run for each attempt of a Temporal activity."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import Any

from bitexact import _events as events
from bitexact._context import ACTIVE, Scope
from bitexact._governance import ABSENT
from bitexact._guard import contain, declare_context_lost
from bitexact._json import dump
from bitexact._recording import Recording
from bitexact._run import REFUSALS, NewRun
from bitexact._settings import current_player, is_strict

_WHERE = "temporal_run"

_MAX_RUN_ID = 64
_MAX_ACTIVITY_CHARS = 12
_DIGEST_CHARS = 16

# The workflow's and the activity's ids are the user's to choose, and may name a person.
_ERASABLE = ("workflow_id", "activity_id")
_CLEAR = (
    "namespace",
    "task_queue",
    "workflow_type",
    "workflow_run_id",
    "activity_type",
    "activity_run_id",
)


def temporal_run(*, input: object = ABSENT, upstream: str | None = None, **identity: Any) -> NewRun:
    """Record the current attempt of a Temporal activity, as a `with` or `async with` block.

    It takes the arguments of `bitexact.run` but the id. `workflow_instance` is Temporal's workflow
    id unless it is given. Outside an activity the run is refused; strict mode and a replay raise
    RuntimeError.
    """
    try:
        activity = sys.modules.get("temporalio.activity")  # A worker has imported it.
        if activity and activity.in_activity():
            return _ActivityRun(activity.info(), identity, input, upstream)
        cause = "run_context_lost"
    except Exception as error:
        contain(error, Recording("", ""), _WHERE)
        cause = "recorder_unavailable"
    if is_strict() or current_player():
        raise RuntimeError(REFUSALS[cause])
    return _NamelessRun(cause, identity, input, upstream)


def _run_id(info: Any) -> str:
    """Return `<workflow id>-<activity id>-a<attempt>-<digest>`, as far as a run id can hold it."""
    import hashlib

    attempt = [
        info.namespace,
        info.workflow_id,
        info.workflow_run_id,
        info.activity_id,
        getattr(info, "activity_run_id", None),  # Older releases have none.
        info.scheduled_time.isoformat(),  # A workflow may give one id to successive activities.
        info.attempt,
    ]
    digest = hashlib.sha256(dump(attempt)).hexdigest()[:_DIGEST_CHARS]
    tail = f"-a{info.attempt}-{digest}"
    if info.workflow_id is not None:
        tail = f"-{_slug(info.activity_id, _MAX_ACTIVITY_CHARS) or 'activity'}{tail}"
    head = _slug(info.workflow_id or info.activity_id, _MAX_RUN_ID - len(tail))
    return (head or "temporal") + tail


def _slug(name: str, room: int) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name).lstrip("._-")[:room]


class _ActivityRun(NewRun):
    def __init__(
        self, info: Any, identity: Mapping[str, object], input: object, upstream: object
    ) -> None:
        if identity.get("workflow_instance") is None:
            identity = {**identity, "workflow_instance": info.workflow_id}
        super().__init__(_run_id(info), identity, input, upstream)
        meta, fields, _ = self._statement
        meta.update({name: events.label(held) for name, held in _ids(info, _CLEAR).items()})
        meta["temporal_attempt"] = info.attempt
        fields.update(_ids(info, _ERASABLE))


def _ids(info: Any, names: tuple[str, ...]) -> dict[str, str]:
    return {f"temporal_{name}": held for name in names if (held := getattr(info, name, None))}


class _NamelessRun(NewRun):
    """There is no attempt to name it for. Its block runs, and it records nothing."""

    def __init__(
        self, cause: str, identity: Mapping[str, object], input: object, upstream: object
    ) -> None:
        super().__init__(None, identity, input, upstream)
        self._cause = cause
        self._own.refusal = f"{cause}: {REFUSALS[cause]}"

    def _open(self) -> Scope | None:
        self._refuse(self._cause)
        declare_context_lost(_WHERE)
        outer = ACTIVE.get()
        if outer and outer[0].is_live:  # Its calls stay that run's, as a nested run's do.
            self._recording = outer[0]
            return None
        self._recording = self._own
        return self._own, None
