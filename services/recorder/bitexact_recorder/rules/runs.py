"""A run's life: where each event goes, and when and how the run is sealed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from bitexact_protocol import kinds
from bitexact_protocol.header import Header
from bitexact_protocol.messages.commands import Actor
from bitexact_protocol.names import Execution, refusals_chain, register_chain
from bitexact_protocol.sources import Tally
from bitexact_recorder.rules.draft import Draft, Entry

# A refusal belongs to no execution. Its source is tallied under this one, which is never a run.
NO_EXECUTION = ""

_LIFECYCLE_KINDS = kinds.IDENTIFYING | {kinds.RUN_END, kinds.SOURCE_GONE}


@dataclass(frozen=True)
class Waits:
    seal_us: int
    idle_us: int


class RunState(msgspec.Struct, omit_defaults=True):
    """What is stored between transactions."""

    opener: str | None = None
    registers: list[str] = []
    # What ended it, once something has. It is then sealed by `due_us` at the latest.
    closed_by: str | None = None
    # Sources that nobody has heard from yet may still come, so the whole wait must pass.
    waits_out: bool = False


@dataclass(slots=True)
class Run:
    execution: Execution
    opened_us: int
    state: RunState
    # None once it is sealed.
    due_us: int | None
    # Every source that is unsettled or that this transaction names. Others may be left out.
    tallies: dict[str, Tally] = field(default_factory=dict)
    chain: str = field(init=False)

    def __post_init__(self) -> None:
        self.chain = self.execution.chain


def is_settled(tally: Tally) -> bool:
    return tally.ended and not tally.holes


class RunBook:
    """The runs that one transaction touches."""

    def __init__(
        self, draft: Draft, now_us: int, waits: Waits, new_exec: Callable[[], str]
    ) -> None:
        self.runs: dict[tuple[str, str], Run] = {}
        self.duplicates = 0
        self._by_id: defaultdict[str, list[Run]] = defaultdict(list)
        self._draft, self._now_us, self._waits, self._new_exec = draft, now_us, waits, new_exec

    def admit(self, run: Run) -> Run:
        self.runs[run.execution] = run
        if run.execution.exec != NO_EXECUTION:
            self._by_id[run.execution.run].append(run)
        return run

    def place(self, entry: Entry) -> None:
        """Put a host's event on its chain, unless it has been seen before."""
        header = entry.header
        assert header.source is not None
        assert header.seq is not None
        run = self._run_of(header, header.source)
        tally = run.tallies.get(header.source) or run.tallies.setdefault(header.source, Tally())
        if not tally.add(header.seq):
            self.duplicates += 1
            return
        tally.ended |= header.end
        if header.kind == kinds.REFUSED:
            self._draft.chains[refusals_chain(header.run)].append(entry)
        elif run.due_us is None:
            self._draft.chains[run.execution.custody].append(entry)
        else:
            self._draft.chains[run.chain].append(entry)
            if run.state.closed_by is None:
                run.due_us = self._now_us + self._waits.idle_us
            if header.end or run.state.closed_by or header.kind in _LIFECYCLE_KINDS:
                self._advance(run, header)

    def seal_due(self, horizon_us: int) -> None:
        for run in self.runs.values():
            if run.due_us is not None and run.due_us <= horizon_us:
                self.seal(run, run.state.closed_by or "idle")

    def seal(self, run: Run, by: str, actor: Actor | None = None) -> None:
        """Declare all that is known to be missing, and close the chain."""
        for source, tally in run.tallies.items():
            for first, last in tally.holes:
                lost = {"cause": kinds.EVENTS_LOST, "source": source, "first": first, "last": last}
                self._draft.declare(run.chain, kinds.GAP, lost)
            if not tally.is_over(source == run.state.opener):
                abandoned = {"cause": kinds.SOURCE_ABANDONED, "source": source}
                self._draft.declare(run.chain, kinds.GAP, abandoned)
        if not run.state.registers:
            self._register(run, None)
        self._draft.declare(run.chain, kinds.SEAL, {"by": by}, actor)
        run.due_us = None

    def _run_of(self, header: Header, source: str) -> Run:
        run_id = header.run or ""
        execution = NO_EXECUTION if header.kind == kinds.REFUSED else header.exec
        if execution is not None:
            return self.runs.get((run_id, execution)) or self._open(run_id, execution)
        # A source stays with its execution, so that a resent event is known after the seal too.
        candidates = self._by_id[run_id]
        for run in candidates:
            if source in run.tallies:
                return run
        still_open = [run for run in candidates if run.due_us is not None]
        if still_open:
            return max(still_open, key=lambda run: run.opened_us)
        return self._open(run_id, self._new_exec())

    def _open(self, run_id: str, execution: str) -> Run:
        opened_us = self._now_us + len(self.runs)  # Keeps the order within a transaction.
        due_us = None if execution == NO_EXECUTION else self._now_us + self._waits.idle_us
        return self.admit(Run(Execution(run_id, execution), opened_us, RunState(), due_us))

    def _advance(self, run: Run, header: Header) -> None:
        state, meta = run.state, header.meta
        if header.kind == kinds.RUN_META and state.opener is None:
            state.opener = header.source
            self._register(run, meta.get("workflow"))
        elif header.kind in kinds.IDENTIFYING and meta.get("workflow"):
            self._register(run, meta["workflow"])
        elif header.kind == kinds.SOURCE_GONE:
            dead = run.tallies.setdefault(meta["source"], Tally())
            dead.expect(meta["last"])
            dead.gone = True
        elif header.kind == kinds.RUN_END and state.opener in (None, header.source):
            self._close(run, kinds.RUN_END, waits_out=bool(meta.get("shared")))

        opener = run.tallies.get(state.opener or "")
        if opener is not None and (opener.ended or opener.gone):
            # Without its `run_end`, nothing says whether the run was shared.
            self._close(run, "source_end" if opener.ended else kinds.SOURCE_GONE, waits_out=True)
        if state.closed_by and not state.waits_out and self._is_whole(run):
            self.seal(run, state.closed_by)

    def _close(self, run: Run, by: str, *, waits_out: bool) -> None:
        if run.state.closed_by is None:
            run.state.closed_by, run.state.waits_out = by, waits_out
            run.due_us = self._now_us + self._waits.seal_us

    def _is_whole(self, run: Run) -> bool:
        return all(
            not tally.holes and tally.is_over(source == run.state.opener)
            for source, tally in run.tallies.items()
        )

    def _register(self, run: Run, workflow: str | None) -> None:
        register = register_chain(workflow)
        if register not in run.state.registers:
            run.state.registers.append(register)
            self._draft.declare(register, kinds.REGISTERED, {"chain": run.chain})
