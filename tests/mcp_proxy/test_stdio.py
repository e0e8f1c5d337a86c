"""The proxy on stdio, byte by byte. The test plays both ends, or the server is a few lines."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest

import bitexact
from bitexact._limits import MIB
from tests.mcp_proxy.rig import PROXY, REF, answer, arrived, call, cancel, started, text_of
from tests.support.deployment import bitexact as cli
from tests.support.waiting import LIMIT_S

pytestmark = pytest.mark.slow

# It echoes, so a line that the test sends as an answer comes back as the server's.
ECHO = ["cat"]


def python(source):
    return [sys.executable, "-c", source]


def lines(*messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


def through(content, *options, server=ECHO, env=None):
    return subprocess.run(
        [*PROXY, *options, "--", *server],
        input=content,
        capture_output=True,
        timeout=LIMIT_S,
        env={**os.environ, **(env or {})},
    )


def echoed(content, *options, **more):
    done = through(content, *options, **more)
    assert (done.returncode, done.stderr) == (0, b"")
    assert hashlib.sha256(done.stdout).digest() == hashlib.sha256(content).digest()


@contextmanager
def talking(*options, server=ECHO, env=None):
    with started([*PROXY, *options, "--", *server], env, stdin=PIPE, stdout=PIPE) as process:

        def say(message):
            process.stdin.write(lines(message))
            process.stdin.flush()
            assert json.loads(process.stdout.readline()) == message

        process.say = say
        yield process


def test_a_call_is_one_observed_entry_under_a_source_of_its_own(collector):
    hello = {"protocolVersion": "2024-11-05", "serverInfo": {"name": "claims"}}
    with talking("--run-id", REF) as proxy:
        proxy.say({"id": 0, "method": "initialize"})
        proxy.say({"id": 0, "result": hello})
        for number in (1, 2):
            proxy.say(call(number, claim="881"))
            proxy.say(answer(number))
        first, second = arrived(collector, 2)
    assert (first["run"], first["exec"]) == tuple(REF.split("/"))
    assert (first["prov"], first["via"], first["seq"], first["end"]) == (
        "observed",
        "mcp-proxy",
        0,
        True,
    )
    assert first["source"] != second["source"]
    assert first["fields"] == {"args": {"claim": "881"}, "result": answer(1)["result"]}
    assert first["meta"].pop("duration_us") > 0
    assert first["meta"] == {
        "tool": "lookup",
        "status": "ok",
        "observed_from": "outside",
        "mcp": {
            "server": "claims",
            "session": second["meta"]["mcp"]["session"],
            "request_id": 1,
            "protocol_version": "2024-11-05",
            "transport": "stdio",
        },
    }


def test_what_is_not_understood_passes_byte_for_byte(collector):
    odd = (
        b'banner\r\n\n\xff\x00\n[]\n42\n{"id":{},"result":1}\n{"method":[]}\n{ "a" : 1.10 }\nno end'
    )
    echoed(odd, "--run-id", REF)
    assert collector.received() == []


def test_a_proxy_that_has_delivered_everything_leaves_no_journal(collector, journals):
    echoed(lines(call(1), answer(1), call(2)), "--run-id", REF)
    assert collector.kinds() == ["tool_call"] * 2
    assert list(journals.iterdir()) == []


def test_answers_find_their_calls_by_id_and_type_and_not_by_the_server_s_own_ids(collector):
    asks_back = {"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": {}}
    calls = [call(1, n="number"), call("1", n="text"), call(2, n="first"), call(2, n="again")]
    answers = [answer("1", "text"), answer(2, "first"), answer(1, "number"), answer(2, "again")]
    echoed(lines(*calls, asks_back, answer(True, "none"), *answers), "--run-id", REF)
    events = arrived(collector, 4)
    assert [event["meta"]["mcp"]["request_id"] for event in events] == ["1", 2, 1, 2]
    assert all(text_of(event) == event["fields"]["args"]["n"] for event in events)


def test_a_batch_has_an_entry_for_each_call_and_both_kinds_of_error_are_errors(collector):
    error = {"code": -32602, "message": "no", "data": {"why": 1}}
    batch = [call(1), {"id": 9, "method": "ping"}, call(2), call(3)]
    replies = [
        answer(1),
        answer(2, isError=True),
        {"id": 9, "result": {}},
        {"id": 3, "error": error},
    ]
    echoed(lines(batch, replies), "--run-id", REF)
    events = arrived(collector, 3)
    assert [event["meta"]["status"] for event in events] == ["ok", "error", "error"]
    assert events[1]["fields"]["result"]["isError"] is True
    assert events[2]["fields"] == {"args": {}, "error": {"type": "MCPError", **error}}


def test_the_run_is_the_flag_s_else_the_call_s_and_otherwise_the_call_is_declared(collector):
    echoed(lines(call(1, run="other"), answer(1)), "--run-id", "flagged")
    named = [call(1, run="plain"), call(2, run=REF), call(3), call(4, run="not an id")]
    echoed(lines(*named, *map(answer, (1, 2, 3, 4))))
    runs = [(event["run"], event.get("exec")) for event in arrived(collector, 3)]
    assert runs == [("flagged", None), ("plain", None), tuple(REF.split("/"))]
    refusals = arrived(collector, 2, "refused")
    assert [(event.get("run"), event["meta"]) for event in refusals] == [
        (None, {"cause": cause, "where": "mcp-proxy"})
        for cause in ("run_context_lost", "invalid_run_id")
    ]


def test_a_cancelled_call_says_so_and_a_result_that_still_comes_is_declared(collector):
    refusal = {"id": 1, "error": {"code": 0, "message": "Request cancelled"}}
    echoed(lines(call(1), call(2), cancel(1), cancel(2), refusal, answer(2)), "--run-id", REF)
    for event in arrived(collector, 2):
        assert (event["meta"]["status"], event["meta"]["unanswered"]) == ("error", "cancelled")
    assert collector.gaps() == [("answered_late", "mcp-proxy:lookup")]


def test_a_line_that_may_be_a_call_but_cannot_be_read_is_declared(collector):
    echoed(lines(call(1)).strip() + b"\r" + lines(call(2)), "--run-id", REF)
    assert collector.gaps() == [("unreadable", "mcp-proxy")]


@pytest.mark.parametrize(("size", "status"), [(17 * MIB, "ok"), (65 * MIB, None)])
def test_oversize_values_pass_and_are_declared(collector, size, status):
    echoed(lines(call(1, run=REF, scan="x" * size), answer(1, "y" * size)))
    (event,) = arrived(collector)
    assert (event["meta"]["tool"], event["meta"].get("status")) == ("lookup", status)
    assert "fields" not in event
    gaps = collector.received("gap")
    assert [(gap["meta"]["cause"], gap["meta"]["field"]) for gap in gaps] == [
        ("oversize", "args"),
        ("oversize", "result"),
    ]
    assert all(gap["meta"]["size"] > size for gap in gaps)
    assert {gap["caused_by"] for gap in gaps} == {f"{event['source']}:0"}
    assert gaps[-1]["end"] is True


def test_a_client_that_leaves_leaves_its_call_unanswered(collector):
    echoed(lines(call(1)), "--run-id", REF)
    assert arrived(collector)[0]["meta"]["unanswered"] == "client_left"


@pytest.mark.parametrize(("end", "code"), [("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", -9)])
def test_the_proxy_ends_as_its_server_did(collector, end, code):
    server = python(f"import os, sys; print(input(), flush=True); {end}")
    with talking("--run-id", REF, server=server) as proxy:
        proxy.say(call(1))
        assert proxy.wait(LIMIT_S) == code
    assert arrived(collector)[0]["meta"]["unanswered"] == "server_left"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_signals_are_the_server_s_to_handle(number):
    handles = f"import signal, sys; signal.signal({int(number)}, lambda n, _: sys.exit(n + 40))"
    with talking(server=python(f"{handles}\nwhile True: print(input(), flush=True)")) as proxy:
        proxy.say({})
        proxy.send_signal(number)
        assert proxy.wait(LIMIT_S) == number + 40


def test_a_call_is_recorded_before_a_leaving_client_kills_a_server_that_hangs(collector):
    hangs = "signal.signal(15, signal.SIG_IGN); print(input(), flush=True); sys.stdin.read()"
    server = python(
        f"import os, signal, sys; {hangs}; print(os.getpid(), flush=True); signal.pause()"
    )
    with talking("--run-id", REF, server=server) as proxy:
        proxy.say(call(1))
        proxy.stdin.close()
        pid = int(proxy.stdout.readline())
        try:
            proxy.terminate()
            assert arrived(collector)[0]["meta"]["unanswered"] == "client_left"
        finally:
            os.kill(pid, signal.SIGKILL)


def test_stderr_is_the_server_s_and_each_side_sees_the_other_close():
    done = through(b"", server=python("import sys; sys.stdin.read(); sys.exit('goodbye')"))
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"goodbye\n")
    with talking(server=python("import os; os.close(1); os.read(0, 1)")) as proxy:
        assert proxy.stdout.read() == b""
        assert proxy.poll() is None
    with talking(server=["yes"]) as proxy:
        proxy.stdout.close()
        assert proxy.wait(LIMIT_S) == -signal.SIGPIPE


def test_a_child_that_keeps_the_server_s_output_open_does_not_keep_the_proxy():
    ours, its = socket.socketpair()
    starts = f"import os; os.fork() and os._exit(3); os.read({its.fileno()}, 1)"
    command = [*PROXY, "--", *python(starts)]
    with ours, its, started(command, stdin=PIPE, stdout=PIPE, pass_fds=[its.fileno()]) as proxy:
        assert proxy.wait(LIMIT_S) == 3


def test_a_full_journal_is_a_gap_and_no_journal_at_all_fails_no_call(collector, tmp_path):
    content = lines(call(1, text="x" * 9999), answer(1))
    small = {"BITEXACT_JOURNAL_MAX_BYTES": "4096", "BITEXACT_FAILURE_MODE": "strict"}
    echoed(content, "--run-id", REF, env=small)
    assert collector.gaps() == [("overflow", "mcp-proxy:lookup")]
    (tmp_path / "file").touch()
    nowhere = {"BITEXACT_JOURNAL": str(tmp_path / "file"), "BITEXACT_COLLECTOR_URL": ""}
    done = through(content, "--run-id", REF, env=nowhere)
    assert (done.returncode, done.stdout) == (0, content)
    assert b"are lost" in done.stderr


def test_after_kill_9_with_nothing_running_a_call_is_in_the_run_it_opened_or_is_a_gap():
    with talking("--run-id", "new-run") as proxy:
        proxy.say(call(1, claim="881"))
        proxy.say(answer(1))
    with talking("--run-id", "cut-off") as proxy:
        proxy.say(call(1))
    assert "lookup" in cli("show", "new-run").stdout
    cli("verify", "new-run")
    assert "recorder_unavailable" in cli("verify", "cut-off", expect=3).stdout


def test_it_starts_without_the_services_libraries():
    done = through(b"", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "bitexact_cli.mcp_proxy.conversation" in imported
    assert not imported & {"fastapi", "httpx", "sqlalchemy", "uvicorn"}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "give either"),
        (["--listen", "0"], "give either"),
        (["--upstream", "http://127.0.0.1:9", "--", "cat"], "give either"),
        (["--listen", "0", "--upstream", "user:hunter2@127.0.0.1"], "--upstream takes"),
        (["--run-id", "a b", "--", "cat"], "--run-id takes"),
        (["--", "no-such-server"], "cannot start no-such-server"),
    ],
)
def test_wrong_usage_is_named(arguments, problem):
    done = cli("mcp-proxy", *arguments, expect=64, stdin=subprocess.DEVNULL)
    assert problem in done.stderr
    assert "hunter2" not in done.stderr
    assert done.stdout == ""


def test_the_granting_run_has_the_call_before_the_client_has_the_answer(collector):
    with bitexact.run("r") as run, talking(env=bitexact.mcp.proxy_env()) as proxy:
        for number, named in enumerate((None, "r", run.ref), 1):
            proxy.say(call(number, run=named))
            proxy.say(answer(number))
            assert len(collector.events("tool_call")) == number
        proxy.say(call(4, run=REF))
        proxy.say(answer(4))
        *granted, other = arrived(collector, 4)
    assert {event["source"] for event in granted} == {collector.only("run_meta")["source"]}
    assert {(event["via"], event["prov"]) for event in granted} == {("mcp-proxy", "observed")}
    assert granted[0]["meta"].keys() == other["meta"].keys()
    assert other["run"] == "claim-881"


def test_the_grant_stays_out_of_the_server_s_environment():
    with bitexact.run("r"):
        env = bitexact.mcp.proxy_env()
        done = through(b"", server=["env"], env=env)
    assert b"BITEXACT_HOME" in done.stdout
    assert b"GRANT" not in done.stdout
    assert json.loads(env["BITEXACT_RUN_GRANT"])["secret"].encode() not in done.stdout


def test_a_call_after_the_granting_run_has_ended_is_a_gap(collector):
    with bitexact.run("r"):
        env = bitexact.mcp.proxy_env()
    echoed(lines(call(1), answer(1)), env=env)
    assert collector.gaps() == [("recorder_unavailable", "mcp-proxy:lookup")]
    assert collector.only("gap")["exec"] == collector.only("run_meta")["exec"]
    assert collector.events("tool_call") == []


def test_the_granting_run_keeps_a_call_whose_proxy_was_killed(collector):
    with bitexact.run("r"), talking(env=bitexact.mcp.proxy_env()) as proxy:
        proxy.say(call(1, claim="881"))
    event = collector.only("tool_call")
    assert (event["meta"]["unfinished"], event["fields"]) == (True, {"args": {"claim": "881"}})
    assert collector.gaps() == [("run_ended", "mcp-proxy:lookup")]


def test_the_proxy_keeps_a_call_whose_agent_has_died(collector):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{not_listening.getsockname()[1]}/"
        grant = json.dumps({"run": REF, "endpoint": endpoint, "secret": "s"})
        echoed(lines(call(1)), env={"BITEXACT_RUN_GRANT": grant})
    assert arrived(collector)[0]["meta"]["unanswered"] == "client_left"
    assert collector.gaps() == [("recorder_unavailable", "mcp-proxy:lookup")]


def test_a_grant_that_is_refused_stops_the_proxy_without_being_shown():
    grant = json.dumps({"run": REF, "endpoint": "https://127.0.0.1:9/", "secret": "hunter2"})
    done = through(b"", env={"BITEXACT_RUN_GRANT": grant})
    assert done.returncode == 64
    assert b"not plain http on a loopback address" in done.stderr
    assert b"hunter2" not in done.stderr
