"""The calls by which an agent asserts something: identity, checks, approvals, decisions, context.

They are methods of every run, and `bitexact.<name>` is the same method on whichever run is active.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from bitexact import _events as events
from bitexact import _governance as governance
from bitexact import _identity as identity
from bitexact._context import ACTIVE, frame_in
from bitexact._errors import BadArgument
from bitexact._governance import ABSENT, Entry
from bitexact._guard import declare_context_lost, guarded, reject
from bitexact._recording import Recording
from bitexact._values import encode

if TYPE_CHECKING:
    import datetime

F = TypeVar("F", bound=Callable[..., Any])


def _declaring_misfits(via: str, *, needs_a_run: bool = False) -> Callable[[F], F]:
    """Make a call that does not fit the signature a gap, like any other malformed call."""

    def decorator(method: F) -> F:
        @functools.wraps(method)
        def wrapper(self: Statements, /, *args: object, **kwargs: object) -> Any:
            try:
                return method(self, *args, **kwargs)
            except TypeError as error:
                has_begun = error.__traceback__ and error.__traceback__.tb_next
                if has_begun or (needs_a_run and not _is_in_a_run(self._target())):
                    raise
            bad = _misfit(method, args, kwargs)
            return self._state(method.__name__, via, lambda _: bad)

        return cast(F, wrapper)

    return decorator


def _misfit(method: Callable[..., Any], args: object, kwargs: dict[str, object]) -> BadArgument:
    import inspect

    signature = inspect.signature(method)
    for name, value in kwargs.items():
        try:
            signature.bind_partial(None, **{name: value})
        except TypeError:
            return BadArgument(name, value, "is not an argument of this call", TypeError)
    return BadArgument("arguments", args, "are too few, too many or given twice", TypeError)


def _is_in_a_run(recording: Recording | None) -> bool:
    return recording is not None and (recording.is_live or recording.refusal is not None)


class Statements:
    """Each `record_*` call returns a reference to its event, or None if nothing was recorded.

    `binds_step` and `subject_step` take such a reference as well as a step number. A call that
    does not fit is an `invalid_argument` gap and no entry; strict mode raises its ValueError or
    TypeError instead.
    """

    def _target(self) -> Recording | None:
        scope = ACTIVE.get()
        return scope[0] if scope else None

    @_declaring_misfits(events.VIA_SDK, needs_a_run=True)
    def bind_identity(self, **fields: str | Sequence[str] | None) -> str | None:
        """State a change in who the run acts as or for, with the identity arguments of `run`.

        A new `on_behalf_of` replaces the party's type and authority too. A malformed field is left
        out and declared as a gap; outside a run there is nothing to declare it on, so it raises.
        """
        where = "bind_identity"
        recording = self._target()
        meta, content, refused = identity.state(fields)
        if refused and not _is_in_a_run(recording):
            raise refused[0].as_error()
        for bad in refused:
            reject(bad, recording, where, events.VIA_SDK)
        if not meta and not content:
            return None
        entry = Entry("identity", events.VIA_SDK, meta, content)
        return self._state(where, events.VIA_SDK, lambda _: entry)

    @_declaring_misfits(events.VIA_GOVERNANCE)
    def record_policy_check(
        self,
        check: str,
        outcome: str,
        *,
        version: str | None = None,
        subject_step: int | str | None = None,
        detail: Mapping[str, object] | None = None,
        reported_by: str | None = None,
        input: object = ABSENT,
        hold_key: str | None = None,
    ) -> str | None:
        """Report a check that ran elsewhere: pass, fail, warn, held, error or unknown.

        `input` is never recorded, only the SHA-256 of its canonical JSON. A later human decision
        with the same `hold_key` is bound to a check that was `held`.
        """
        given = (check, outcome, version, subject_step, detail, reported_by, input, hold_key)
        return self._state(
            "record_policy_check",
            events.VIA_GOVERNANCE,
            lambda _: governance.policy_check(*given),
            hold_key,
        )

    @_declaring_misfits(events.VIA_GOVERNANCE)
    def record_policy_decision(
        self,
        check: str,
        outcome: str,
        *,
        version: str | None = None,
        subject_step: int | str | None = None,
        detail: Mapping[str, object] | None = None,
        reported_by: str | None = None,
        input: object = ABSENT,
        hold_key: str | None = None,
    ) -> str | None:
        """Report the verdict of the policy engine `reported_by`, as `record_policy_check` does."""
        given = (check, outcome, version, subject_step, detail, reported_by, input, hold_key)
        return self._state(
            "record_policy_decision",
            events.VIA_GOVERNANCE,
            lambda _: governance.policy_check(*given),
            hold_key,
        )

    @_declaring_misfits(events.VIA_GOVERNANCE)
    def record_human_decision(
        self,
        actor: str,
        decision: str,
        *,
        reason: str | None = None,
        binds_step: int | str | None = None,
        reported_by: str | None = None,
        hold_key: str | None = None,
    ) -> str | None:
        """Report that a person reviewed a step or a held check, and what they decided."""
        given = (actor, decision, reason, binds_step, reported_by, hold_key)
        return self._state(
            "record_human_decision",
            events.VIA_GOVERNANCE,
            lambda recording: governance.human_decision(*given, recording.held_checks),
        )

    @_declaring_misfits(events.VIA_SDK)
    def record_decision(
        self,
        *,
        output_flags: Mapping[str, object] | None = None,
        retention_deadline: str | datetime.date | None = None,
        retention_basis: str | None = None,
        reason_codes: Sequence[str] | None = None,
    ) -> str | None:
        """State what sort of decision the run's output is, why, and how long it must be kept."""
        given = (output_flags, retention_deadline, retention_basis, reason_codes)
        return self._state("record_decision", events.VIA_SDK, lambda _: governance.decision(*given))

    @_declaring_misfits(events.VIA_SDK)
    def record_context(self, name: str, value: object) -> str | None:
        """Record something that the agent had before it, such as a retrieved document."""
        return self._state(
            "record_context", events.VIA_SDK, lambda _: governance.context(name, value)
        )

    def _state(
        self,
        where: str,
        via: str,
        build: Callable[[Recording], Entry | BadArgument],
        hold_key: str | None = None,
    ) -> str | None:
        target = self._target()
        recording = target or Recording("", "")
        entry = None
        with guarded(recording, where, via):
            entry = build(recording)
        if isinstance(entry, BadArgument):
            reject(entry, target, where, via)
        if target is None:
            declare_context_lost(where, via)
        elif isinstance(entry, Entry):
            with guarded(recording, where, via):
                event_id = _write(entry, recording, where)
                if event_id and hold_key and entry.meta["outcome"] == "held":
                    recording.held_checks[hold_key] = event_id
                return event_id
        return None


def _write(entry: Entry, recording: Recording, where: str) -> str | None:
    head = events.head(
        entry.kind,
        events.ASSERTED,
        entry.meta,
        entry.via,
        reported_by=entry.reported_by,
        caused_by=entry.caused_by,
        within=frame_in(recording),
    )
    fields = {name: encode(value) for name, value in entry.fields.items()}
    return recording.record(head, fields, where, entry.via)
