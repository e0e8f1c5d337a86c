"""The proxy in a replay, byte by byte. On stdio the server echoes whatever reaches it."""

import gzip
import json
import os
import signal
from pathlib import Path
from subprocess import PIPE

import httpx
import pytest

from bitexact._limits import MIB
from bitexact_cli.replay.forking import ForkPlayer
from bitexact_cli.replay.loading import load_pack
from bitexact_cli.replay.player import Player, Terms
from bitexact_cli.replay.server import serving
from tests.mcp_proxy.rig import PROXY, answer, arrived, call, cancel, http_proxy, started
from tests.mcp_proxy.test_http import SESSION, SSE, Scripted, event
from tests.mcp_proxy.test_stdio import lines, through
from tests.support.packs import Draft, Run
from tests.support.waiting import LIMIT_S

pytestmark = pytest.mark.slow

PING = {"jsonrpc": "2.0", "id": 9, "method": "ping"}
DENIED = {"code": -32001, "message": "denied", "data": {"policy": 7}}


def proxied(run, claim, meta=None, custody=None, **outcome):
    meta = {"tool": "lookup", "mcp": {"server": "claims"}, **(meta or {"status": "ok"})}
    fields = {"args": {"claim": claim}, **(outcome or {"result": answer(0, claim)["result"]})}
    return run.add("tool_call", meta, fields, via="mcp-proxy", custody=custody or {})


@pytest.fixture
def packed(tmp_path):
    def pack(run):
        (tmp_path / "run.zip").write_bytes(Draft(run.end().seal()).zip())
        return str(tmp_path / "run.zip")

    return pack


@pytest.fixture
def pack(packed):
    """Step 3 is a function's, which no client is expected to ask for."""
    return packed(proxied(proxied(Run().open(), "a"), "b").call())


def heard(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def problem_in(message):
    return message["error"]["message"]


def test_calls_are_answered_under_their_own_ids_and_the_rest_goes_on(pack):
    content = lines(call("x", claim="b"), [call(7, claim="a"), PING])
    done = through(content, "--replay", pack)
    assert heard(done) == [answer("x", "b"), [answer(7, "a")], [PING]]
    assert (done.returncode, done.stderr[:28]) == (0, b"loan-42: same (2 of 2 record")
    assert not Path(os.environ["BITEXACT_HOME"]).exists()


def test_a_miss_and_an_unasked_call_are_findings_unless_the_difference_is_ignored(pack):
    content = lines(call(1, claim="a", trace=5), call(2, claim="b"))
    missed = through(content, "--replay", pack)
    assert "step 1: tool lookup differs, at trace" in problem_in(heard(missed)[0])
    assert (missed.returncode, heard(missed)[0]["id"]) == (1, 1)
    assert through(content, "--replay", pack, "--ignore", "trace").returncode == 0
    unasked = through(lines(call(1, claim="a")), "--replay", pack)
    assert unasked.returncode == 1
    assert b"step 2: tool lookup was never asked for" in unasked.stderr


def test_an_error_is_served_and_what_is_not_an_answer_is_refused_by_its_step(packed):
    run = proxied(Run().open(), "a", {"status": "error"}, error={"type": "MCPError", **DENIED})
    proxied(run, "b", custody={"result": "hash-only"}).call()
    proxied(run, "c", result={"content": [{"$base64": "AA=="}]})
    asked = call(3, "credit_score", applicant="A-17")
    content = lines(call(1, claim="a"), call(2, claim="b"), asked, call(4, claim="c"))
    done = through(content, "--replay", packed(run))
    denied, *refused = heard(done)
    assert denied == {"jsonrpc": "2.0", "id": 1, "error": DENIED}
    for message, why in zip(refused, ("hash-only", "a function's", "not JSON"), strict=True):
        assert f"step {message['id']}: " in problem_in(message)
        assert why in problem_in(message)
    assert done.returncode == 1


def test_a_call_that_the_proxy_had_no_grant_for_is_due_once(packed):
    meta = {"tool": "lookup", "status": "ok", "result_class": "CallToolResult"}
    fields = {"args": {"claim": "a"}, "result": answer(0, "a")["result"]}
    run = proxied(Run().open(), "a").add("tool_call", meta, fields)
    assert through(lines(call(1, claim="a")), "--replay", packed(run)).returncode == 0


def test_no_call_reaches_the_server_however_it_is_written(pack, tmp_path):
    plain = json.dumps(call(1, claim="a")).encode()
    written = [
        plain + plain,
        plain[:-1],
        plain.decode().encode("utf-16"),
        plain.replace(b"tools/call", rb"tools\/call").replace(b'"id": 1, ', b""),
        b'{"method": "tools/call", "method": "ping", "id": 9}',
        b"[[%b]]" % plain,
        *(plain.replace(b'"a"', b"[" * depth + b"]" * depth) for depth in (900, 5000)),
        *(b'{"method": "ping", "params": %b}' % (b"[" * n + b"]" * n) for n in range(970, 1000)),
        lines(call(5, claim="x" * 65 * MIB)),
    ]
    server = ["sh", "-c", 'cat > "$0"', str(tmp_path / "reached")]
    done = through(b"\n".join(written) + lines(PING), "--replay", pack, server=server)
    reached = (tmp_path / "reached").read_bytes()
    assert b"tools" not in reached
    assert reached.endswith(lines(PING))
    assert all("error" in message for message in heard(done))
    assert (done.returncode, heard(done)[-1]["id"]) == (1, 5)


def test_a_call_that_was_given_up_waits_to_be_given_up_again(packed):
    gone = {"status": "error", "unanswered": "cancelled"}
    run = proxied(Run().open(), "a", gone, error={"type": "cancelled", "message": "m"})
    proxied(run, "b", gone | {"duration_us": 0}, error={"type": "cancelled", "message": "m"})
    command = [*PROXY, "--replay", packed(run), "--", "cat"]
    with started(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as proxy:
        proxy.stdin.write(lines(call(1, claim="a"), call(2, claim="b"), cancel(1)))
        proxy.stdin.flush()
        assert json.loads(proxy.stdout.readline()) == cancel(1)
        assert "step 2: " in problem_in(json.loads(proxy.stdout.readline()))
        assert proxy.communicate(timeout=LIMIT_S)[0] == b""
        assert proxy.returncode == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_brings_the_report_though_the_server_ignores_it(pack, number):
    command = [*PROXY, "--replay", pack, "--", "sh", "-c", "trap '' INT TERM; exec cat"]
    with started(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as proxy:
        proxy.stdin.write(lines(call(1, claim="a"), call(2, claim="b"), PING))
        proxy.stdin.flush()
        assert [json.loads(proxy.stdout.readline())["id"] for _ in range(3)] == [1, 2, 9]
        proxy.send_signal(number)
        assert proxy.wait(LIMIT_S) == 0
        assert b"loan-42: same" in proxy.stderr.read()


def test_it_refuses_a_run_id_and_a_run_that_does_not_verify(pack):
    def code(*options):
        done = through(lines(PING), *options)
        assert done.stdout == b""
        return done.returncode

    assert code("--replay", pack, "--run-id", "r") == 64
    assert code("--ignore", "trace") == 64
    assert code("--replay", pack, "--expect-recorder-key", "ab" * 32) == 2


def test_on_http_only_what_is_no_call_goes_on(packed):
    run = Run().open()
    for claim in "abcd":
        proxied(run, claim)
    pong = {"jsonrpc": "2.0", "id": 9, "result": {}}
    with (
        Scripted() as server,
        http_proxy(server.url, "--replay", packed(run), says="diverged", expect=1) as proxy,
        httpx.Client(base_url=proxy.url) as client,
    ):

        def streamed(*batch):
            text = client.post("/", json=batch).text
            return [json.loads(line[5:]) for line in text.splitlines() if line[:5] == "data:"]

        assert client.post("/", json=call("x", claim="a")).json() == answer("x", "a")
        server.will([pong])
        assert streamed(call(1, claim="b"), PING) == [answer(1, "b"), pong]
        server.will(event(pong), headers=SSE)
        assert streamed(PING, call(2, claim="c")) == [answer(2, "c"), pong]
        server.will(status=202)
        assert streamed(call(3, claim="d"), cancel(8)) == [answer(3, "d")]
        assert "more often" in problem_in(client.post("/", json=[call(4, claim="d")]).json()[0])
        zipped = {"content": gzip.compress(lines(call(5))), "headers": {"Content-Encoding": "gzip"}}
        assert "unreadable" in problem_in(client.post("/", **zipped).json())
    assert [json.loads(each[3]) for each in server.requests] == [[PING], [PING], [cancel(8)]]
    assert not Path(os.environ["BITEXACT_HOME"]).exists()


def test_on_http_a_given_up_call_ends_without_an_answer_when_its_session_cancels_it(packed):
    gone = {"status": "error", "unanswered": "cancelled", "duration_us": 10**9}
    run = proxied(Run().open(), "a", gone, error={"type": "cancelled", "message": "m"})
    with (
        Scripted() as server,
        http_proxy(server.url, "--replay", packed(run), says="loan-42: same") as proxy,
        httpx.Client(base_url=proxy.url, headers=SESSION) as client,
        client.stream("POST", "/", json=call(1, claim="a")) as waiting,
    ):
        server.will(status=202)
        assert client.post("/", json=cancel(1)).status_code == 202
        assert waiting.read() == b""


def test_under_an_agents_replay_it_asks_that_player_and_keeps_it_from_the_server(pack):
    player = Player(load_pack(Path(pack)), Terms())
    server = ["sh", "-c", 'test -z "$BITEXACT_REPLAY" && exec cat']
    with serving(player) as address:
        env = {"BITEXACT_REPLAY": address}
        named = through(lines(call(1, claim="a")), "--run-id", "loan-42", server=server, env=env)
        stray = through(lines(call(2, claim="b")), env=env)
    gone = through(lines(call(3, claim="b")), "--run-id", "loan-42", env=env)
    assert (named.returncode, named.stderr, heard(named)) == (0, b"", [answer(1, "a")])
    assert ["carries no run" in problem_in(message) for message in heard(stray)] == [True]
    assert ["cannot be reached" in problem_in(message) for message in heard(gone)] == [True]
    assert not Path(os.environ["BITEXACT_HOME"]).exists()


def test_in_a_fork_the_parents_id_records_into_the_child(pack, collector):
    with serving(ForkPlayer(load_pack(Path(pack)), Terms(), 2, "child")) as address:
        content = lines(call(1, claim="a"), call(2, claim="b"), answer(2, "anew"))
        done = through(content, "--run-id", "loan-42", env={"BITEXACT_REPLAY": address})
    assert heard(done) == [answer(1, "a"), call(2, claim="b"), answer(2, "anew")]
    (made,) = arrived(collector)
    assert (made["run"], made["fields"]["args"]) == ("child", {"claim": "b"})
