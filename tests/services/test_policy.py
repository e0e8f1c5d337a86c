"""The capture policy in a running collector."""

import pytest

from tests.services.rig import running_rig
from tests.support.events import Source

SSN = "078-05-1120"
POLICY = """
[[rule]]
workflow = "lending"
field = "result"
action = "hash-only"

[[rule]]
kind = "tool_call"
path = "applicant.ssn"
action = "scrub"
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


def call(source, **members):
    fields = {"args": {"applicant": {"ssn": SSN, "age": 41}}, "result": f"cleared {source.run}"}
    return source.event("tool_call", {"tool": "lookup"}, fields, **members)


async def calls_in(rig, run):
    return [entry for entry in await rig.entries(run) if entry["kind"] == "tool_call"]


async def test_what_the_policy_keeps_out_is_never_on_disk_and_the_run_verifies(backends, policy):
    source = Source()
    async with running_rig(backends, capture_policy=policy) as rig:
        await rig.send([source.opening(workflow="lending"), call(source), source.ending()])
        (entry,) = await calls_in(rig, source.run)
        verdict = await rig.verdict(source.run)
        on_disk = b"".join(f.read_bytes() for f in backends.home.rglob("*") if f.is_file())

    assert entry["fields"] == {"args": {"applicant": {"ssn": "[scrubbed]", "age": 41}}}
    assert (entry["scrubbed"], entry["unopened"]) == (["args"], {"result": "hash-only"})
    assert verdict.exit_code == 0
    assert SSN.encode() not in on_disk
    assert b"cleared" not in on_disk


async def test_no_rule_stores_what_its_writer_wanted_hash_only(embedded, policy):
    source = Source()
    async with running_rig(embedded, capture_policy=policy) as rig:
        await rig.send([source.opening(), call(source, custody={"args": "hash-only"})])
        (entry,) = await calls_in(rig, source.run)
    assert (list(entry["fields"]), entry["unopened"]) == (["result"], {"args": "hash-only"})


async def test_a_runs_workflow_is_known_to_its_other_sources_and_after_a_restart(embedded, policy):
    lending, claims, unheard = Source(), Source(), Source()
    async with running_rig(embedded, capture_policy=policy) as rig:
        await rig.send([lending.opening(workflow="lending"), claims.opening(workflow="claims")])
    async with running_rig(embedded, capture_policy=policy) as rig:
        for source in (lending, claims, unheard):
            await rig.send([call(source), call(source.worker()), call(Source(source.run, None))])
        kept = {
            source: ["result" in entry["fields"] for entry in await calls_in(rig, source.run)]
            for source in (lending, claims, unheard)
        }
    assert kept == {lending: [False] * 3, claims: [True] * 3, unheard: [False] * 3}


async def test_a_run_that_names_a_workflow_later_comes_under_its_rules(embedded, policy):
    source = Source()
    async with running_rig(embedded, capture_policy=policy) as rig:
        await rig.send([source.opening(), call(source)])
        naming = source.event("identity", {"workflow": "lending"}, prov="asserted")
        await rig.send([naming, call(source)])
        assert ["result" in e["fields"] for e in await calls_in(rig, source.run)] == [True, False]
