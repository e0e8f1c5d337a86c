"""The real Auditant client, against a fake control plane."""

import copy
import hashlib
import json
import threading

import httpx2
import pytest
from auditant import Auditant, PolicyDenied
from auditant.langgraph import guard

import bitexact
from bitexact import auditant
from tests.integrations.reported import broken_recording, checks, origin
from tests.support.auditant_server import AuditantServer

WIRE = {"action": "wire_transfer", "amount": 25000, "input": {"to": "DE89-private", "a": 1.0}}
ANSWER = {"log": "bank/test", "session_id": "s1", "action": "wire_transfer", "approver": "ops:7"}


@pytest.fixture
def plane():
    with AuditantServer() as server:
        yield server


@pytest.fixture
def handle(plane, monkeypatch):
    monkeypatch.setenv("AUDITANT_API_KEY", "")  # So that what `init` puts there is taken back.
    made = plane.handle()
    yield made
    made.shutdown()


@pytest.fixture
def client(plane):
    with httpx2.Client(base_url=plane.url) as made:
        yield made


@pytest.fixture(params=["decide", "adecide"])
def decide(request):
    async def ask(handle, context):
        return (
            handle.decide(context) if request.param == "decide" else await handle.adecide(context)
        )

    return ask


async def test_a_verdict_is_recorded_without_its_input(collector, plane, handle, decide):
    plane.verdict = {"effect": "pending_approval", "policyId": "wires", "policyVersion": 12}
    plane.verdict |= {"approvalId": "ap_1", "reasons": ["large"], "approveUrl": "/secret-link"}
    guarded = auditant.wrap(handle)
    with bitexact.run("claim-881-payout"):
        assert await decide(guarded, WIRE) == plane.verdict
    check = collector.only("policy_check")
    assert origin(check) == ("asserted", "auditant", "governance")
    assert check["meta"] == {"check": "auditant:wires", "version": "12", "outcome": "held"}
    assert check["fields"]["detail"] == {
        "action": "wire_transfer",
        "log": "bank/test",
        "sessionId": handle.session_id,
        "agentId": "payer",
        "effect": "pending_approval",
        "policyId": "wires",
        "policyVersion": 12,
        "approvalId": "ap_1",
        "reasons": ["large"],
        "input_sha256": hashlib.sha256(b'{"a":1,"to":"DE89-private"}').hexdigest(),
    }
    assert "private" not in json.dumps(collector.events())


@pytest.mark.parametrize(
    ("verdict", "check", "outcome"),
    [
        ({"effect": "allow", "policyId": "p"}, "p", "pass"),
        ({"effect": "allow", "policyId": "p", "monitorMode": True}, "p", "pass"),
        ({"effect": "deny", "policy_id": "p", "monitor_mode": False}, "p", "fail"),
        ({"effect": "deny", "policyId": "p", "monitorMode": True}, "p", "warn"),
        ({"effect": "deny", "policy_id": "p", "monitor_mode": True}, "p", "warn"),
        ({"effect": "allow", "policyId": "p\n" + "x" * 300}, "p\ufffd" + "x" * 243, "pass"),
        ({"effect": "escalate", "policyId": "p"}, "p", "unknown"),
        ({"effect": ["allow"]}, "decide", "unknown"),
        ({}, "decide", "unknown"),
    ],
)
def test_each_answer_has_its_outcome(collector, plane, handle, verdict, check, outcome):
    plane.verdict = verdict
    with bitexact.run("r"):
        auditant.wrap(handle).decide(WIRE)
    assert checks(collector) == [(f"auditant:{check}", outcome)]


@pytest.mark.parametrize(("policy", "effect"), [("fail-open", "allow"), ("fail-closed", "deny")])
async def test_an_outage_is_unknown(collector, plane, handle, decide, policy, effect):
    plane.statuses["/v1/decide"] = 503
    handle.client.fail_closed = policy == "fail-closed"
    with bitexact.run("r"):
        assert (await decide(auditant.wrap(handle), WIRE))["effect"] == effect
    assert checks(collector) == [(f"auditant:{policy}", "unknown")]


async def test_the_decision_is_auditants_own_object(collector, handle, decide, monkeypatch):
    verdicts = []
    monkeypatch.setattr(handle, "_record_decision", lambda _, said, __: verdicts.append(said))
    with bitexact.run("r"):
        assert await decide(auditant.wrap(handle), WIRE) is verdicts[0]


@pytest.mark.parametrize(
    ("given", "proof"), [({"input": object()}, {"input_withheld": "not JSON"}), ({}, {})]
)
def test_an_input_that_is_no_json_or_absent_has_no_hash(collector, handle, given, proof):
    with bitexact.run("r"):
        auditant.wrap(handle).decide({"action": "a", **given}, timeout=30, record=False)
    detail = collector.only("policy_check")["fields"]["detail"]
    assert {name: detail[name] for name in detail if name.startswith("input")} == proof


async def test_auditants_exception_is_recorded_and_raised(collector, plane, handle, decide):
    plane.verdict = ["not", "a", "decision"]
    with bitexact.run("r"), pytest.raises(AttributeError):
        await decide(auditant.wrap(handle), WIRE)
    assert checks(collector) == [("auditant:decide", "error")]
    assert collector.only("policy_check")["fields"]["detail"]["exception"] == "AttributeError"


def test_everything_else_is_the_handles(collector, plane, handle):
    guarded = copy.copy(auditant.wrap(auditant.wrap(handle)))
    guarded.session_id = "s2"
    guarded.record("lookup")
    assert guarded.flush(30)
    assert isinstance(guarded, Auditant)
    assert (handle.session_id, vars(guarded)) == ("s2", vars(handle))
    assert "lookup" in json.dumps(plane.bodies("/v1/events"))
    with bitexact.run("r"):
        guarded.decide(WIRE)
    assert checks(collector) == [("auditant:default-allow", "pass")]


def test_auditants_own_gate_works_through_the_wrapped_handle(collector, plane, handle):
    @bitexact.record_tool
    def pay(amount: int) -> str:
        """Pay."""
        return "paid"

    gated = guard(auditant.wrap(handle), pay, amount="amount", on_deny="raise")
    with bitexact.run("r"):
        assert gated(amount=1) == gated(amount=1) == "paid"
        plane.verdict = {"effect": "deny", "policyId": "limit"}
        with pytest.raises(PolicyDenied):
            gated(amount=9)
    assert collector.kinds()[1:-1] == ["policy_check", "tool_call"] * 2 + ["policy_check"]


def test_a_bound_handle_needs_no_context_and_another_declares_its_loss(collector, handle):
    with bitexact.run("r") as run:
        pair = (auditant.wrap(handle, run=run), auditant.wrap(handle))
        threads = [threading.Thread(target=guarded.decide, args=(WIRE,)) for guarded in pair]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    assert checks(collector) == [("auditant:default-allow", "pass")]
    assert collector.gaps() == [("run_context_lost", "auditant")]


async def test_broken_recording_still_returns_the_decision(collector, plane, handle, decide):
    with bitexact.run("r"), broken_recording(collector):
        assert await decide(auditant.wrap(handle), WIRE) == plane.verdict
    assert collector.gaps() == [("unclassified", "auditant")]
    assert collector.only("gap")["via"] == "governance"


async def test_strict_mode_raises(collector, strict, handle, decide):
    with bitexact.run("r"), broken_recording(collector), pytest.raises(bitexact.CaptureGap):
        await decide(auditant.wrap(handle), WIRE)


@pytest.mark.parametrize(("approve", "decision"), [(True, "approve"), (False, "reject")])
def test_an_accepted_answer_is_bound_to_a_held_check(collector, plane, client, approve, decision):
    with bitexact.run("r"):
        response = auditant.approve(client, **ANSWER, approve=approve, reason="reviewed")
    assert response.json() == {"ok": True}
    subject = {"log": "bank/test", "sessionId": "s1", "action": "wire_transfer"}
    answer = {"approver": "ops:7", "approve": approve, "reason": "reviewed"}
    assert plane.bodies("/v1/approvals") == [subject | answer]
    held, human = collector.events()[1:-1]
    assert checks(collector) == [("auditant:approval", "held")]
    assert held["fields"]["detail"] == subject
    assert human["caused_by"] == f"{held['source']}:{held['seq']}"
    assert human["meta"] == {"decision": decision}
    assert human["fields"] == {"actor": "ops:7", "reason": "reviewed"}
    assert origin(held) == origin(human) == ("asserted", "auditant", "governance")


@pytest.mark.parametrize("status", [302, 404, 500])
def test_an_answer_that_auditant_refuses_is_not_recorded(collector, plane, client, status):
    plane.statuses["/v1/approvals"] = status
    with bitexact.run("r"), pytest.raises(httpx2.HTTPStatusError):
        auditant.approve(client, **ANSWER, approve=True)
    assert collector.kinds() == ["run_meta", "run_end"]


def test_an_answer_that_is_no_boolean_is_not_sent(plane, client):
    with pytest.raises(TypeError, match="True or False"):
        auditant.approve(client, **ANSWER, approve="no")
    assert plane.requests == []
