"""Changes to the expectations ledger, and the dual control that guards a critical one."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, assert_never

import msgspec

from bitexact_protocol import expectations as entry
from bitexact_protocol.expectations import Expectation, Ledger
from bitexact_protocol.messages.commands import (
    LOCAL_PRINCIPAL,
    Actor,
    Change,
    ChangeExpectations,
    Expect,
    Outcome,
    RejectedError,
    RejectRemoval,
    Remove,
    SetUndeclaredAlerts,
    WithdrawRemoval,
)
from bitexact_protocol.working_hours import DAY_MINUTES, DAYS, WorkingHours
from bitexact_recorder.rules.draft import Draft


@dataclass
class Inventory:
    ledger: Ledger
    # Who made each pending request. One whose principal can no longer be read is left out.
    requesters: dict[str, Actor]


def change_expectations(
    inventory: Inventory, command: ChangeExpectations, actor: Actor, now_us: int, draft: Draft
) -> tuple[Inventory, list[Outcome]]:
    """Draft all of the changes or, raising RejectedError, none. `inventory` is left as it is."""
    trial = _Trial(_copy(inventory), now_us, command.require_dual_control)
    settled = _settled_ids(inventory.ledger, command.changes)
    outcomes: list[Outcome] = []
    for change in command.changes:
        who = Actor(actor.principal, change.by or actor.stated_by, change.reason or actor.reason)
        try:
            if not isinstance(change.act, Expect) and not (who.reason or "").strip():
                raise RejectedError("invalid", "this needs a reason, which stays on the ledger")
            is_settled = change.subject in settled
            outcomes.append("unchanged" if is_settled else trial.apply(change, who))
        except RejectedError as error:
            if change.line is None:
                raise
            message = f"line {change.line}: {error}; nothing was imported"
            raise RejectedError(error.objection, message) from None
    for kind, meta, who in trial.entries:
        draft.declare(entry.EXPECTATIONS, kind, meta, who)
    return trial.inventory, outcomes


def weakening(old: Expectation, new: Expectation) -> str | None:
    """How `new` could stay quiet, or say less, where a critical `old` would alert."""
    if new.severity != old.severity:
        return "lower its severity"
    if new.max_silence_us > old.max_silence_us:
        return "allow a longer silence"
    # The default is a setting, so nothing is known to be shorter than it.
    if new.heartbeat_us != old.heartbeat_us and not (
        new.heartbeat_us and old.heartbeat_us and new.heartbeat_us < old.heartbeat_us
    ):
        return "allow an older heartbeat"
    for part, named in msgspec.structs.asdict(old.match).items():
        if named and getattr(new.match, part) != named:
            return f"widen or move its match ({part})"
    if not _includes(new.working_hours or WorkingHours(), old.working_hours or WorkingHours()):
        return "narrow or move its working hours"
    return None


def _includes(new: WorkingHours, old: WorkingHours) -> bool:
    if len(new.days) * len(new.shift) == len(DAYS) * DAY_MINUTES:
        return True
    return new.timezone == old.timezone and not old.minutes_of_week() & ~new.minutes_of_week()


def _copy(inventory: Inventory) -> Inventory:
    """The fold changes only the containers and the pending requests."""
    ledger = inventory.ledger
    pending = {id_: copy.copy(request) for id_, request in ledger.pending.items()}
    copied = msgspec.structs.replace(
        ledger,
        expectations=dict(ledger.expectations),
        pending=pending,
        requests=[pending[r.id] if r.outcome == "pending" else r for r in ledger.requests],
        removals=list(ledger.removals),
    )
    return Inventory(copied, dict(inventory.requesters))


def _settled_ids(ledger: Ledger, changes: Sequence[Change]) -> set[str]:
    """Ids that already stand as a file's several lines would leave them, as on a second import."""
    lines = Counter(change.subject for change in changes)
    removed = {removal.expectation.id for removal in ledger.removals}
    settled = set()
    for id_, last in {change.subject: change.act for change in changes}.items():
        if id_ is None or lines[id_] == 1:
            continue
        if (standing := ledger.expectations.get(id_)) is None:
            if isinstance(last, Remove) and id_ in removed:
                settled.add(id_)
        elif last == Expect(standing.expectation):
            settled.add(id_)
    return settled


@dataclass
class _Trial:
    """Each change meets the state that those before it leave."""

    inventory: Inventory
    now_us: int
    require_dual_control: bool
    entries: list[tuple[str, dict[str, Any], Actor]] = field(default_factory=list)

    @property
    def ledger(self) -> Ledger:
        return self.inventory.ledger

    def apply(self, change: Change, who: Actor) -> Outcome:
        match act := change.act:
            case Expect():
                return self._expect(act.expectation, who)
            case Remove():
                return self._remove(act.id, who, is_imported=change.line is not None)
            case RejectRemoval():
                if self._is_own_request(act.id, who):
                    raise RejectedError("conflict", "you requested this removal; withdraw it")
                self._write(entry.REMOVAL_REJECTED, {"id": act.id}, who)
                return "rejected"
            case WithdrawRemoval():
                if not self._is_own_request(act.id, who):
                    raise RejectedError("conflict", "another principal requested this; reject it")
                self._write(entry.REMOVAL_WITHDRAWN, {"id": act.id}, who)
                return "withdrawn"
            case SetUndeclaredAlerts():
                current = self.ledger.undeclared_alerts
                if act == SetUndeclaredAlerts(current.enabled, current.severity):
                    return "unchanged"
                self._write(entry.UNDECLARED_ALERTS_SET, msgspec.structs.asdict(act), who)
                return "set"
            case _:
                assert_never(act)

    def _expect(self, new: Expectation, who: Actor) -> Outcome:
        old = self.ledger.expectations.get(new.id)
        if old and old.expectation == new:
            return "unchanged"
        is_guarded = old and old.expectation.severity == "critical"
        if old and is_guarded and (how := weakening(old.expectation, new)):
            raise RejectedError(
                "conflict",
                f"{new.id} is critical, and this would {how}; "
                "have two principals remove it, and then add it again",
            )
        self._write(entry.DECLARED, msgspec.to_builtins(new), who)
        return "replaced" if old else "declared"

    def _remove(self, id_: str, who: Actor, *, is_imported: bool) -> Outcome:
        standing = self.ledger.expectations.get(id_)
        if standing is None:
            if is_imported and any(each.expectation.id == id_ for each in self.ledger.removals):
                return "unchanged"
            raise RejectedError("not_found", f"no expectation {id_} is in force")
        meta = {"id": id_, "severity": standing.expectation.severity}
        if standing.expectation.severity == "critical":
            if not self._counts(who):
                raise RejectedError(
                    "conflict",
                    f"{id_} is critical, and under BITEXACT_REQUIRE_DUAL_CONTROL its removal takes "
                    "two principals with tokens of their own (BITEXACT_URL and BITEXACT_TOKEN)",
                )
            requester = self.inventory.requesters.get(id_)
            if requester is None or not self._counts(requester):
                self._write(entry.REMOVAL_REQUESTED, meta, who)
                self.inventory.requesters[id_] = who
                return "requested"
            if self._person(requester) == self._person(who):
                if is_imported:
                    return "pending"
                raise RejectedError(
                    "conflict",
                    f"you have requested the removal of {id_}; a different principal must make it",
                )
        self._write(entry.REMOVED, meta, who)
        return "removed"

    def _is_own_request(self, id_: str, who: Actor) -> bool:
        if id_ not in self.ledger.pending:
            raise RejectedError("not_found", f"no removal of {id_} is pending")
        requester = self.inventory.requesters.get(id_)
        return requester is not None and self._person(requester) == self._person(who)

    def _counts(self, who: Actor) -> bool:
        return not (self.require_dual_control and who.principal.startswith(LOCAL_PRINCIPAL))

    def _person(self, who: Actor) -> str:
        """A token is one principal, whatever it states. All who use a home share the home's."""
        if self.require_dual_control or not who.principal.startswith(LOCAL_PRINCIPAL):
            return who.principal
        typed = " ".join((who.stated_by or "").split()) or who.principal
        return LOCAL_PRINCIPAL + typed.casefold().removeprefix(LOCAL_PRINCIPAL)

    def _write(self, kind: str, meta: dict[str, Any], who: Actor) -> None:
        self.entries.append((kind, meta, who))
        self.ledger.take_in(self.ledger.count, self.now_us, kind, meta)
        if meta.get("id") not in self.ledger.pending:
            self.inventory.requesters.pop(meta.get("id", ""), None)
