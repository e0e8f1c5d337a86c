"""`replay`, `fork` and `diff` as a user runs them, with a real store and real packs."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.deployment import Deployment, bitexact
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow

AGENT = """
import os, sys, bitexact, openai
from dataclasses import dataclass

@dataclass
class Score:
    points: int

@bitexact.record_tool
def credit_score(applicant: str) -> Score:
    print("the bureau is asked", file=sys.stderr)
    return Score(int(os.environ.get("POINTS", 712)))

def ask(client, text):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content

with bitexact.run("loan-42", workflow="lending", input=os.environ.get("APPLICANT")) as run:
    client = openai.OpenAI(base_url=f"{run.base_url}/v1")
    ask(client, os.environ.get("PROMPT", "Plan the review"))
    score = credit_score(run.input)
    print(run.input, score, ask(client, f"Decide on {score.points}"))
    run.record_decision(output_flags={"approved": score.points > 600})
sys.exit(int(os.environ.get("EXIT", 0)))
"""
OUTPUT = "user:7 Score(points=712) Approved: the score is 712 ✓\n"


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    return ["--", sys.executable, tmp_path / "agent.py"]


@pytest.fixture
def live(model):
    return {"BITEXACT_UPSTREAM": model.url, "OPENAI_API_KEY": "sk-fake-0123456789"}


@pytest.fixture
def recorded(agent):
    with ModelServer() as model:
        env = {"BITEXACT_UPSTREAM": model.url, "OPENAI_API_KEY": "sk-0", "APPLICANT": "user:7"}
        subprocess.run(agent[1:], env=os.environ | env, check=True, capture_output=True)


def test_a_pack_alone_replays_and_a_changed_or_altered_one_does_not(recorded, agent, tmp_path):
    pack, key = tmp_path / "loan.zip", bitexact("recorder-key").stdout.strip()
    bitexact("export", "loan-42", "-o", pack)
    elsewhere = {"BITEXACT_HOME": str(tmp_path / "elsewhere")}

    def replay(*flags, expect=0, source=pack, **env):
        return bitexact("replay", source, *flags, *agent, env=elsewhere | env, expect=expect)

    same = replay("--expect-recorder-key", key)
    assert same.stdout == OUTPUT
    assert same.stderr.startswith("loan-42: same (3 of 3 recorded calls served")
    assert "bureau" not in same.stderr
    assert not (tmp_path / "elsewhere").exists()

    changed = subprocess.run(
        [Path(sys.executable).with_name("bitexact"), "replay", pack, "--json", *agent],
        env=os.environ | {"PROMPT": "Skip the review"},
        capture_output=True,
        check=False,
    )
    first = json.loads(changed.stdout)["findings"][0]
    assert (changed.returncode, first["cause"], first["step"]) == (1, "changed_call", 1)
    assert first["changes"] == [
        {"path": "messages[0].content", "before": '"Plan the review"', "after": '"Skip the review"'}
    ]
    assert "exited with 9" in replay(EXIT="9", expect=1).stderr
    assert "without opening a run" in bitexact("replay", pack, "--", "true", expect=1).stderr
    assert "cannot run" in bitexact("replay", pack, "--", tmp_path / "none", expect=64).stderr
    assert "is not a path" in replay("--ignore", "a[", expect=64).stderr

    altered = tmp_path / "altered.zip"
    with zipfile.ZipFile(pack) as source, zipfile.ZipFile(altered, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"user:7", b"user:8"))
    assert replay(source=altered, expect=2).stdout == ""
    assert replay("--expect-recorder-key", "ab" * 32, expect=2).stdout == ""


def test_a_stored_run_is_replayed_forked_and_compared(recorded, agent, live, model, embedded):
    with Deployment(embedded, seal_wait_s=1) as up:
        up.sealed("loan-42")
        assert up.cli("replay", "loan-42", *agent).stdout == OUTPUT
        assert "no such run" in up.cli("replay", "loan-43", *agent, expect=64).stderr
        assert "steps 0 to" in up.cli("fork", "loan-42", "--at-step", 99, *agent, expect=64).stderr

        def fork(parent, step, child, points):
            flags = ("--at-step", step, "--run-id", child)
            done = bitexact("fork", parent, *flags, *agent, env=live | {"POINTS": points})
            up.sealed(child)
            return done

        forked = fork("loan-42", 2, "what-if", "540")
        assert forked.stdout == OUTPUT.replace("points=712", "points=540")
        assert [json.loads(each.body)["messages"][0]["content"] for each in model.requests] == [
            "Decide on 540"
        ]
        assert "verified" in up.cli("verify", "what-if", "--provenance").stdout

        compared = json.loads(up.cli("diff", "loan-42", "what-if", "--json", expect=1).stdout)
        assert compared["parting"]["changes"] == [
            {"path": "result.points", "before": "712", "after": "540"}
        ]
        assert [row["differs"] for row in compared["steps"]] == [0, 0, 1, 1, 1, 0]
        assert "part at step 2 in A" in up.cli("diff", "loan-42", "what-if", expect=1).stdout
        assert "are the same" in up.cli("diff", "loan-42", "loan-42").stdout

        # A fork of a fork is served by both of its ancestors.
        decide = [e["step"] for e in up.entries("what-if") if e["kind"] == "http_call"][0]  # noqa: RUF015
        assert fork("what-if", decide, "again", "1").stdout == forked.stdout
        assert up.cli("replay", "again", *agent).stdout == forked.stdout
        alone, tree = (embedded.home.parent / name for name in ("alone.zip", "tree.zip"))
        up.cli("export", "again", "-o", alone)
        up.cli("export", "again", "--tree", "-o", tree)
        assert "which is absent" in up.cli("replay", alone, *agent, expect=1).stderr
        assert up.cli("replay", tree, *agent).stdout == forked.stdout
        assert up.cli("replay", tree, "--run", "loan-42", *agent).stdout == OUTPUT
        assert len(up.api.get("/api/runs").json()["runs"]) == 3


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ('field = "result"\naction = "hash-only"', "its `result` was kept hash-only"),
        ('path = "applicant"\naction = "scrub"', "its `args` was scrubbed"),
    ],
)
def test_what_the_policy_kept_out_cannot_be_served(recorded, agent, tmp_path, rule, why):
    (tmp_path / "policy.toml").write_text(f'[[rule]]\nkind = "tool_call"\n{rule}\n')
    policy = {"BITEXACT_CAPTURE_POLICY": str(tmp_path / "policy.toml")}
    bitexact("export", "loan-42", "-o", tmp_path / "loan.zip", env=policy)

    for source in ("loan-42", tmp_path / "loan.zip"):
        done = bitexact(
            "replay", source, "--json", "--", "sh", "-c", '"$0" "$1" 2>&-', *agent[1:], expect=1
        )
        outcome = json.loads(done.stdout)
        assert outcome["status"] == "not_replayable"
        assert outcome["findings"][0]["message"].startswith("step 2: tool credit_score cannot be")
        assert why in outcome["findings"][0]["message"]
