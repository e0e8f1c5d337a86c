"""A collector's policy, applied to each event between its validation and its commitments."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import msgspec

from bitexact_collector import metrics
from bitexact_collector.policy.file import doubts_about, load_policy
from bitexact_collector.policy.rules import KEEP, Rule
from bitexact_collector.policy.treatment import treat
from bitexact_collector.policy.workflows import Workflows
from bitexact_protocol.event import Event
from bitexact_protocol.limits import MAX_EVENT_BYTES, MAX_HEADER_BYTES, MAX_VALUE_BYTES
from bitexact_runtime.logs import log
from bitexact_runtime.settings import Settings


@dataclass
class Enforcer:
    rules: list[Rule]
    workflows: Workflows | None

    def apply(self, event: Event) -> None:
        members = event.members
        workflows = self.workflows.of(members) if self.workflows else None
        room = MAX_EVENT_BYTES - MAX_HEADER_BYTES - sum(map(len, members.fields.values()))
        for name, raw in members.fields.items():
            if name in members.custody:  # No rule stores what its writer wanted hash-only.
                continue
            most_bytes = min(MAX_VALUE_BYTES, len(raw) + max(room, 0))
            custody, value, _ = treat(
                self.rules, members.kind, members.meta, workflows, name, bytes(raw), most_bytes
            )
            if custody != KEEP:
                room -= len(value) - len(raw)
                members.fields[name], members.custody[name] = msgspec.Raw(value), custody
                metrics.withheld_fields.labels(custody).inc()


@contextmanager
def open_enforcer(settings: Settings) -> Iterator[Enforcer | None]:
    """Raises SetupError if the policy is faulty."""
    if settings.capture_policy is None:
        yield None
        return
    rules = load_policy(settings.capture_policy)
    log.info("capture_policy", file=str(settings.capture_policy), rules=len(rules))
    for doubt in doubts_about(rules):
        log.warning("capture_policy_in_doubt", doubt=doubt)
    if not any(rule.workflow for rule in rules):
        yield Enforcer(rules, None)
        return
    with closing(Workflows(settings.private_home() / "workflows.sqlite3")) as workflows:
        yield Enforcer(rules, workflows)
