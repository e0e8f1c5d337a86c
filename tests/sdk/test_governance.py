import datetime
import hashlib
import inspect

import pytest

import bitexact
from tests.support.vectors import protocol_vectors

DEADLINES = protocol_vectors()["retention_deadlines"]

MALFORMED = [
    ("record_policy_check", ("", "pass"), {}, ValueError),
    ("record_policy_check", ("c", "allow"), {}, ValueError),
    ("record_policy_check", ("c", "pass"), {"subject_step": True}, TypeError),
    ("record_policy_decision", ("c", "pass"), {"detail": "text"}, TypeError),
    ("record_policy_decision", ("c", "pass"), {"reported_by": "\ud800"}, ValueError),
    ("record_human_decision", ("", "approve"), {}, ValueError),
    ("record_human_decision", ("a", "approve"), {"reason": 5}, TypeError),
    ("record_human_decision", ("a", "approve"), {"binds_step": -1}, ValueError),
    ("record_human_decision", ("a", "approve"), {"binds_step": "4"}, TypeError),
    ("record_decision", (), {"output_flags": {"contains_pii": "false"}}, TypeError),
    ("record_decision", (), {"output_flags": {"is_adverse_action": 1}}, TypeError),
    ("record_decision", (), {"output_flags": dict.fromkeys(map(str, range(201)))}, ValueError),
    ("record_decision", (), {"reason_codes": "R1"}, TypeError),
    ("record_decision", (), {"retention_basis": "a rule, but no deadline"}, ValueError),
    *[("record_decision", (), {"retention_deadline": d}, ValueError) for d in DEADLINES["invalid"]],
    ("record_context", (None, 1), {}, TypeError),
]


def test_an_engines_decision_keeps_the_digest_of_its_input_and_not_the_input(collector):
    detail = {"decision_id": "d1"}
    with bitexact.run("r"):
        for judged in ({"b": 1, "a": "private"}, None, {"not JSON"}):
            bitexact.record_policy_decision(
                "opa:allow", "pass", reported_by="opa", version="v12", detail=detail, input=judged
            )

    first, null, withheld = collector.events("policy_check")
    assert (first["prov"], first["via"], first["reported_by"]) == ("asserted", "governance", "opa")
    assert first["meta"] == {"check": "opa:allow", "version": "v12", "outcome": "pass"}
    digest = hashlib.sha256(b'{"a":"private","b":1}').hexdigest()
    assert first["fields"] == {"detail": {"decision_id": "d1", "input_sha256": digest}}
    assert null["fields"]["detail"]["input_sha256"] == hashlib.sha256(b"null").hexdigest()
    assert withheld["fields"]["detail"] == {"decision_id": "d1", "input_withheld": "not JSON"}
    assert detail == {"decision_id": "d1"}


def test_a_human_decision_binds_by_key_reference_or_step_and_is_never_guessed(collector):
    with bitexact.run("r") as run:
        held = run.record_policy_check("c", "held", hold_key="key-1")
        run.record_policy_check("c", "pass", hold_key="key-2", subject_step=held)
        run.record_human_decision("ops", "approve", reason="within limit", hold_key="key-1")
        run.record_human_decision("ops", "approve", binds_step=held)
        run.record_human_decision("ops", "approve", binds_step=0)
        run.record_human_decision("ops", "approve", hold_key="key-2")

    check, about_it = collector.events("policy_check")
    decisions = collector.events("human_decision")
    assert held == f"{check['source']}:{check['seq']}" == about_it["caused_by"]
    bindings = [(d.get("caused_by"), d["meta"].get("binds_step")) for d in decisions]
    assert bindings == [(held, None), (held, None), (None, 0), (None, None)]
    assert decisions[0]["fields"] == {"actor": "ops", "reason": "within limit"}
    assert b"key-1" not in b"".join(collector.requests)


def test_each_output_flag_is_a_field_of_its_own(collector):
    with bitexact.run("r") as run:
        run.record_decision(
            output_flags={"is_communication": True, "tier": "b"},
            retention_deadline=datetime.date(2029, 11, 1),
            retention_basis="three years",
            reason_codes=["R1"],
        )

    decision = collector.only("decision")
    assert decision["meta"] == {"retention_deadline": "2029-11-01"}
    assert decision["fields"] == {
        "retention_basis": "three years",
        "reason_codes": ["R1"],
        "output_flags.is_communication": True,
        "output_flags.tier": "b",
    }


def test_deadlines_are_recorded_in_one_spelling(collector):
    with bitexact.run("r"):
        for written in DEADLINES["valid"]:
            bitexact.record_decision(retention_deadline=written)

    stated = [event["meta"]["retention_deadline"] for event in collector.events("decision")]
    assert stated == list(DEADLINES["valid"].values())


def test_the_largest_decision_record_keeps_within_a_header(collector):
    flags = {f"{n:03}" + '"' * 97: True for n in range(200)}
    with bitexact.run("r"):
        bitexact.record_decision(output_flags=flags)

    assert len(collector.only("decision")["fields"]) == 200
    collector.check_contract()


@pytest.mark.slow
def test_a_field_that_would_make_the_line_too_long_is_a_gap(collector):
    with bitexact.run("r"):
        bitexact.record_decision(output_flags=dict.fromkeys("abc", "x" * 15 * 2**20))

    assert list(collector.only("decision")["fields"]) == ["output_flags.a", "output_flags.b"]
    assert collector.only("gap")["meta"]["field"] == "output_flags.c"


def test_a_call_that_does_not_fit_is_a_gap_and_no_entry(collector):
    with bitexact.run("r") as run:
        for name, args, kwargs, _ in MALFORMED:
            assert getattr(run, name)(*args, **kwargs) is None

    assert collector.gaps() == [("invalid_argument", name) for name, *_ in MALFORMED]
    assert set(collector.kinds()) == {"run_meta", "gap", "run_end"}
    assert collector.events("gap")[0]["via"] == "governance"


@pytest.mark.parametrize(("name", "args", "kwargs", "error"), MALFORMED)
def test_strict_mode_raises_the_arguments_own_error(strict, name, args, kwargs, error):
    with pytest.raises(error):
        getattr(bitexact, name)(*args, **kwargs)


def test_outside_a_run_nothing_is_sent_and_a_bad_call_is_logged(collector, caplog, monkeypatch):
    monkeypatch.setattr("bitexact._log._last_said", {})

    assert bitexact.record_human_decision("ops", "approve") is None
    bitexact.record_human_decision("ops", "approve", reason=["private"])

    assert collector.events() == []
    assert "capture gap: invalid_argument at record_human_decision" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "field"),
    [
        ("record_policy_check", ("c", "pass"), {"verison": "1"}, "verison"),
        ("record_policy_decision", ("c",), {}, "arguments"),
        ("record_human_decision", ("a", "approve", "why"), {}, "arguments"),
        ("record_decision", (), {"flags": {}}, "flags"),
        ("record_context", ("n", 1), {"name": "again"}, "arguments"),
        ("bind_identity", ("someone",), {}, "arguments"),
    ],
)
def test_a_call_that_does_not_fit_its_signature_is_a_gap(
    collector, monkeypatch, name, args, kwargs, field
):
    with bitexact.run("r") as opened:
        assert getattr(bitexact, name)(*args, **kwargs) is None
        monkeypatch.setenv("BITEXACT_FAILURE_MODE", "strict")
        with pytest.raises(TypeError, match=field):
            getattr(opened, name)(*args, **kwargs)

    assert collector.kinds() == ["run_meta", "gap", "run_end"]
    assert collector.gaps() == [("invalid_argument", name)]
    assert collector.only("gap")["meta"]["field"] == field
    assert "args" not in inspect.signature(getattr(bitexact, name)).parameters
