import asyncio
import json

import pytest

from tests.services.rig import client_of
from tests.support.deployment import bitexact

ROUTE = "coverage/expectations"
UW = {"id": "uw", "workflow": "loans", "max_silence": "PT2H", "severity": "critical"}


async def caller(rig, name, role="operator"):
    token = (await rig.post("tokens", name=name, role=role))["token"]
    headers = {"Authorization": f"Bearer {token}", "X-BitExact-Action": "1"}
    return client_of(rig.app, headers=headers)


async def remove(client, **body):
    response = await client.post(f"/api/{ROUTE}/uw/remove", json={"reason": "retired", **body})
    return response.json().get("outcome", response.status_code)


async def test_racing_removals_by_one_token_stay_one_request(rig):
    await rig.post(ROUTE, **UW)
    ann, bo = await caller(rig, "ann"), await caller(rig, "bo")
    outcomes = await asyncio.gather(*(remove(ann, by=f"p{n}") for n in range(4)))
    assert sorted(map(str, outcomes)) == ["409", "409", "409", "requested"]
    assert (await remove(bo, reason=" "), await remove(bo)) == (400, "removed")

    (request,) = (await rig.get(ROUTE))["requests"]
    principals = request["requested"]["principal"], request["closed"]["principal"]
    assert (request["outcome"], principals) == ("removed", ("token:ann", "token:bo"))
    assert (await rig.get(f"{ROUTE}/verify"))["verdict"]["status"] == "verified"


async def test_who_and_why_stand_only_in_fields(rig, backends):
    line = json.dumps({"op": "expect", **UW, "by": "secret-name", "reason": "secret-why"})
    assert (await rig.post(f"{ROUTE}/import", lines=line))["applied"] == 1
    (listed,) = (await rig.get(ROUTE))["expectations"]
    assert listed["last_change"]["reason"] == "secret-why"

    assert "secret" not in (await (await caller(rig, "v", "viewer")).get(f"/api/{ROUTE}")).text
    for kept in ("header FROM entries", "body FROM facts", "command FROM commands"):
        assert "secret" not in str(await asyncio.to_thread(backends.sql, f"SELECT {kept}"))


async def test_an_altered_requester_approves_nothing_and_a_deleted_ledger_fails(rig, backends):
    assert await rig.get(f"{ROUTE}/verify") == {"exit_code": 0, "verdict": None}
    await rig.post(ROUTE, **UW)
    assert await remove(rig.api) == "requested"
    other = backends.blob(b'"token:other"')
    await rig.tamper(f"UPDATE openings SET value = {other} WHERE name = 'principal'")
    assert await remove(rig.api) == "requested"
    assert (await rig.get(f"{ROUTE}/verify"))["exit_code"] == 2
    await rig.tamper("DELETE FROM chains WHERE name = 'expectations'")
    assert (await rig.get(f"{ROUTE}/verify"))["exit_code"] == 2


@pytest.mark.slow
def test_the_commands_work_with_nothing_running(tmp_path):
    def coverage(line, expect=0, input=None, **env):
        env["BITEXACT_HOME"] = str(tmp_path / "home")
        done = bitexact("coverage", *line.split(), env=env, expect=expect, input=input)
        return done.stdout + done.stderr

    coverage(
        "expect add uw-prod --workflow loan-underwriting --environment prod --max-silence PT2H "
        "--severity critical --reason go-live --hours 9-17 --days mon-fri --timezone Europe/Oslo"
    )
    removal = "expect remove uw-prod --reason retired --by ann"
    assert "tokens of their own" in coverage(removal, 64, BITEXACT_REQUIRE_DUAL_CONTROL="1")
    assert "second principal" in coverage(removal)
    coverage("expect undeclared-alerts on --reason audit --severity info")
    listed = coverage("expect list")
    for part in ("09:00-17:00 mon,tue", "for ann (retired): pending", "alerts: on (info)"):
        assert part in listed
    assert "verified" in coverage("expect verify")
    report = coverage("report --expected -", 1, input="job-1\n")
    assert "1 expected, 0 with evidence (0.0%)" in report
    assert "1 execution lacked evidence:\n  job-1\n" in report


async def test_the_largest_import_is_one_command(rig):
    lines = [json.dumps({"op": "expect", **UW, "id": f"e{n}", "days": "mon"}) for n in range(2001)]
    response = await rig.api.post(f"/api/{ROUTE}/import", json={"lines": "\n".join(lines)})
    assert "line 2001: an import holds at most 2000" in response.text
    for applied in (2000, 0):
        assert (await rig.post(f"{ROUTE}/import", lines="\n".join(lines[1:])))["applied"] == applied
