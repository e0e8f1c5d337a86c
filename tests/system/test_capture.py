"""The capture policy and its commands, as an operator meets them."""

import json
import subprocess
import sys
from hashlib import sha256

import pytest

from tests.support.deployment import Deployment, bitexact

pytestmark = pytest.mark.slow

SSN = "078-05-1120"
POLICY = """
[[rule]]
field = "args"
path = "applicant.ssn"
action = "scrub"

[[rule]]
field = "result"
action = "hash-only"

[[rule]]
kind = "model"
action = "keep"
"""
AGENT = f"""
import bitexact
@bitexact.record_tool
def score(applicant): return {{"score": 712, "band": "bé"}}
@bitexact.record_tool
def letter(): return "Dear applicant"
with bitexact.run("r"):
    score({{"ssn": "{SSN}"}}), letter()
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


@pytest.fixture
def journalled():
    subprocess.run([sys.executable, "-c", AGENT], check=True)


@pytest.mark.parametrize(
    "command", [["up", "--api-port", 0, "--collector-port", 0], ["serve", "--port", 0]]
)
def test_a_faulty_policy_stops_the_collector_and_names_the_rule(policy, command):
    policy.write_text(POLICY.replace("hash-only", "hash"))
    done = bitexact(*command, env={"BITEXACT_CAPTURE_POLICY": str(policy)}, expect=64)
    assert "policy.toml is faulty: rule 2: action must be one of" in done.stderr


def test_journals_wait_while_the_policy_is_faulty(policy, journalled):
    env = {"BITEXACT_CAPTURE_POLICY": str(policy)}
    policy.write_text(POLICY.replace("hash-only", "hash"))
    assert "rule 2" in bitexact("show", "r", env=env, expect=64).stderr
    policy.write_text(POLICY)
    shown = bitexact("show", "r", env=env).stdout
    assert 'args (scrubbed): {"applicant": {"ssn": "[scrubbed]"}}' in shown


def test_a_command_keeps_to_the_policy_that_the_collector_last_ran_with(embedded, policy):
    with Deployment(embedded, capture_policy=policy):
        pass
    subprocess.run([sys.executable, "-c", AGENT], check=True)
    assert "result: (hash-only)" in bitexact("show", "r").stdout


def test_trying_a_policy_shows_its_effect_and_changes_nothing(policy, journalled):
    tried = json.loads(bitexact("capture", "test", "r", "--policy", policy, "--json").stdout)
    assert [
        (f["step"], f["field"], f["rules"], f["outcome"], f["stored"]) for f in tried["fields"]
    ] == [
        (1, "args", [1], "scrubbed", '{"applicant":{"ssn":"[scrubbed]"}}'),
        (1, "result", [2], "hash-only", None),
        (2, "args", [1], "keep", None),
        (2, "result", [2], "hash-only", None),
    ]
    assert tried["unused_rules"] == [3]
    table = bitexact("capture", "test", "r", "--policy", policy).stdout
    assert "[scrubbed]" in table
    assert SSN not in table
    assert SSN in bitexact("show", "r").stdout


def test_a_value_is_proved_with_the_capture_key(embedded, policy, journalled, tmp_path):
    (tmp_path / "other.key").write_text("k" * 32)
    with Deployment(embedded, capture_policy=policy) as services:
        services.sealed("r")

        def prove(*arguments, expect=0, **options):
            return services.cli("capture", "prove", "r", *arguments, expect=expect, **options)

        value = '{\n  "score": 712,\n  "band": "b\\u00e9"\n}\n'
        (proof,) = json.loads(prove("--value", value, "--json").stdout)["fields"]
        assert "step 2, result" in prove("--value-file", "-", input="Dear applicant\r\n").stdout
        assert "not proved" in prove("--value", value.replace("712", "713"), expect=1).stdout
        prove("--value", value, "--step", 2, expect=1)
        prove("--value", value, "--key", tmp_path / "other.key", expect=1)
        assert "no hash-only field" in prove("--value", "1", "--field", "args", expect=64).stderr

    opened = bytes.fromhex(proof["salt"]) + '{"score":712,"band":"bé"}'.encode()
    assert (proof["step"], proof["field"]) == (1, "result")
    assert sha256(b"bitexact/v1/field\0" + opened).hexdigest() == proof["commitment"]
