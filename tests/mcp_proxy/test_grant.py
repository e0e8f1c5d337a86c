"""What a run hands out, and what it takes back."""

import json
import os
import shutil

import pytest

import bitexact
from bitexact._mcp import granted
from bitexact._mcp.handover import read_grant
from tests.mcp_proxy.rig import REF


def handed(**changes):
    secret = read_grant(bitexact.mcp.proxy_env()["BITEXACT_RUN_GRANT"]).secret
    call = {"secret": secret, "stage": "ended_unheld", "key": "k", "oversize": {}}
    return json.dumps(call | {"meta": {"tool": "t"}, "fields": {"args": {}}} | changes).encode()


def test_outside_a_run_there_is_no_name_and_no_grant():
    assert bitexact.mcp.client_meta() == {}
    assert "BITEXACT_RUN_GRANT" not in bitexact.mcp.proxy_env()
    with bitexact.run("not an id"):
        assert bitexact.mcp.client_meta() == {}
        assert "BITEXACT_RUN_GRANT" not in bitexact.mcp.proxy_env()


def test_client_meta_names_the_execution(collector):
    with bitexact.run("r") as run:
        meta = bitexact.mcp.client_meta()
    assert collector.only("run_end")["meta"]["shared"] is True
    assert meta == {"bitexact/run_id": run.ref}


def test_the_environment_works_from_any_folder_and_holds_no_other_secret(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    settings = {"BITEXACT_HOME": "here", "BITEXACT_JOURNAL": "no", "PATH": str(tmp_path)}
    for name, value in (settings | {"BITEXACT_TOKEN": "hunter2", "API_KEY": "hunter2"}).items():
        monkeypatch.setenv(name, value)
    env = bitexact.mcp.proxy_env()
    assert (env["BITEXACT_HOME"], env["BITEXACT_JOURNAL"]) == (os.path.abspath("here"), "off")
    assert shutil.which("bitexact", path=env["PATH"])
    assert "hunter2" not in env.values()


@pytest.mark.parametrize(
    "endpoint",
    [
        "https://127.0.0.1:9/",
        "http://192.0.2.1:9/",
        "http://localhost:9/",
        "http://127.0.0.1.example.test:9/",
        "http://127.0.0.1:9@example.test/",
        "http://0.0.0.0:9/",
        "",
    ],
)
def test_a_grant_s_endpoint_is_plain_http_on_a_loopback_address(endpoint):
    with pytest.raises(ValueError, match="not plain http"):
        read_grant(json.dumps({"run": REF, "endpoint": endpoint, "secret": "s"}))


@pytest.mark.parametrize("text", ["x", "[]", "{}", f'{{"run":"{REF}","endpoint":1,"secret":"s"}}'])
def test_what_is_no_grant_is_refused(text):
    with pytest.raises(ValueError, match="proxy_env"):
        read_grant(text)


@pytest.mark.parametrize(
    "changes",
    [
        {"stage": "other"},
        {"key": 7},
        {"meta": {}},
        {"meta": []},
        {"meta": {"tool": "two\nlines"}},
        {"meta": {"tool": "t", "status": "fine"}},
        {"meta": {"tool": "t", "duration_us": -1}},
        {"meta": {"tool": "t", "mcp": {"server": "x" * 999}}},
        {"fields": {}},
        {"fields": {"args": float("nan")}},
        {"oversize": {"result": [1, "free text"]}},
    ],
)
def test_a_run_takes_only_what_is_fit_for_the_record(collector, changes):
    with bitexact.run("r") as run:
        assert granted.take_call(run._recording, handed(**changes)) == 400
        assert granted.take_call(run._recording, b"[" * 99_999) == 400
    assert collector.kinds() == ["run_meta", "run_end"]


def test_a_run_takes_a_call_only_with_its_own_secret_and_only_the_parts_it_knows(collector):
    with bitexact.run("earlier"):
        for_another = handed()
    with bitexact.run("r") as run:
        assert granted.take_call(run._recording, for_another) == 403
        more = handed(meta={"tool": "t", "note": "text"}, fields={"args": 1, "other": 2})
        assert granted.take_call(run._recording, more) == 200
    assert granted.take_call(run._recording, more) == 410
    event = collector.only("tool_call")
    assert event["meta"] == {"tool": "t", "observed_from": "outside"}
    assert event["fields"] == {"args": 1}


def test_in_strict_mode_leaving_the_run_raises_what_a_handed_call_lacked(collector, strict):
    def agent():
        with bitexact.run("r") as run:
            call = handed(oversize={"result": [2**25, "ab" * 32]})
            assert granted.take_call(run._recording, call) == 200

    with pytest.raises(bitexact.CaptureGap, match="oversize at mcp-proxy:t"):
        agent()
    assert collector.only("gap")["fields"]["detail"]["sha256"] == "ab" * 32
