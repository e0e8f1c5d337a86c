"""The proxy on HTTP, before a scripted server that does what a real one seldom does on demand."""

import asyncio
import gzip
import json
import socket
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from bitexact._delivery import process
from bitexact_cli.mcp_proxy import conversation, sessions, streamable_http
from bitexact_cli.mcp_proxy.recorder import Recorder
from bitexact_runtime.http import listen, url_of
from tests.mcp_proxy.rig import REF, answer, arrived, call, cancel, http_proxy, text_of
from tests.support.model_server import LoopbackServer, QuietHandler
from tests.support.waiting import LIMIT_S

SSE = {"Content-Type": "text/event-stream"}
SESSION = {"Mcp-Session-Id": "hunter2"}


class Scripted(LoopbackServer):
    """Among a reply's chunks, an Event holds the rest back and None breaks the connection."""

    def __init__(self):
        super().__init__(_Handler)
        self.replies, self.requests, self.hold = [], [], threading.Event()

    def will(self, *chunks, status=200, headers=None):
        self.replies.append((status, headers or {"Content-Type": "application/json"}, chunks))


class _Handler(QuietHandler):
    def do_POST(self):
        self.body = self.read_body()
        owner = self.server.owner
        owner.requests.append((self.command, self.path, self.headers, self.body))
        status, headers, chunks = owner.replies.pop(0)
        self.send_response(status)
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in (*chunks, b""):
            if chunk is None:
                self.close_connection = True
                return
            if isinstance(chunk, threading.Event):
                chunk.wait(LIMIT_S)
            else:
                content = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))

    do_GET = do_DELETE = do_POST


def event(message):
    return b"event: message\r\ndata: %b\r\n\r\n" % json.dumps(message).encode()


@pytest.fixture
def server():
    with Scripted() as scripted:
        yield scripted
        scripted.hold.set()


@asynccontextmanager
async def proxied(upstream, allowed=(), run_id=None):
    recorder = Recorder(run_id, None, on_stdio=False)
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
        async with (
            streamable_http.proxying(listener, httpx.URL(upstream), allowed, recorder),
            httpx.AsyncClient(base_url=url, timeout=LIMIT_S) as client,
        ):
            client.headers["X-BitExact-Run-Id"] = REF
            yield client
    recorder._wills.close()


@pytest.fixture
async def client(server, collector):
    async with proxied(f"{server.url}/v1/mcp?key=hunter2") as connected:
        yield connected


async def unanswered(collector):
    (entry,) = await asyncio.to_thread(arrived, collector)
    assert entry["meta"]["status"] == "error"
    return entry["meta"]["unanswered"]


async def test_bytes_and_headers_pass_but_for_host_and_the_run(client, server, collector):
    sent, reply = (
        b' {"id":1,"method":"tools/call","params":{"name":"t"}} ',
        b'{"id":1, "result":{}}',
    )
    server.will(reply[:9], reply[9:], headers={"Content-Type": "application/json", "X-Own": "1"})
    headers = SESSION | {"Authorization": "Bearer hunter2", "Mcp-Protocol-Version": "2025-06-18"}
    response = await client.post("/mcp", content=sent, headers=headers)
    entry = collector.only("tool_call")
    assert (response.content, response.headers["X-Own"]) == (reply, "1")
    ((_, path, got, body),) = server.requests
    assert (path, body, got["Host"]) == ("/v1/mcp?key=hunter2", sent, f"127.0.0.1:{server.port}")
    assert all(got[name] == value for name, value in headers.items())
    assert "X-BitExact-Run-Id" not in got
    assert len(entry["meta"]["mcp"].pop("session")) == 16
    assert entry["meta"]["mcp"] == {
        "server": "127.0.0.1",
        "request_id": 1,
        "protocol_version": "2025-06-18",
        "transport": "streamable-http",
    }
    assert b"hunter2" not in b"".join(collector.requests)


async def test_the_header_outranks_the_call_s_meta_and_with_neither_it_is_declared(
    client, server, collector
):
    for _ in range(3):
        server.will(answer(1))
    await client.post("/", json=call(1, run="meta"))
    del client.headers["X-BitExact-Run-Id"]
    await client.post("/", json=call(1, run="meta"))
    assert (await client.post("/", json=call(1))).json() == answer(1)
    assert [entry["run"] for entry in collector.events("tool_call")] == ["claim-881", "meta"]
    assert collector.only("refused")["meta"]["cause"] == "run_context_lost"


async def test_a_stream_passes_as_it_arrives_and_a_batch_has_an_entry_a_call(
    client, server, collector
):
    server.will(event(answer(2, "two")), server.hold, event([answer(1, "one")]), headers=SSE)
    async with client.stream("POST", "/", json=[call(1, n="one"), call(2, n="two")]) as response:
        chunks = response.aiter_raw()
        assert await anext(chunks) == event(answer(2, "two"))
        assert text_of(collector.only("tool_call")) == "two"
        server.hold.set()
        assert [chunk async for chunk in chunks] == [event([answer(1, "one")])]
    assert [(text_of(e), e["fields"]["args"]["n"]) for e in collector.events("tool_call")] == [
        ("two", "two"),
        ("one", "one"),
    ]


@pytest.mark.parametrize("second", [{}, {"Mcp-Session-Id": "another"}])
async def test_callers_that_use_the_same_id_are_kept_apart(client, server, collector, second):
    server.will(b":\n\n", server.hold, event(answer(1, "slow")), headers=SSE)
    server.will(status=202)
    server.will(answer(1, "quick"))
    async with client.stream("POST", "/", json=call(1, n="slow"), headers=SESSION) as slow:
        await client.post("/", json=cancel(1), headers=second)
        await client.post("/", json=call(1, n="quick"), headers=second)
        server.hold.set()
        await slow.aread()
    entries = collector.events("tool_call")
    assert [text_of(e) for e in entries] == [e["fields"]["args"]["n"] for e in entries]
    assert len(entries) == 2


async def test_an_http_error_is_the_call_s_error(client, server, collector):
    server.will({"id": None, "error": {"code": -32020, "message": "no"}}, status=400)
    server.will(b"sign in", status=401, headers={"WWW-Authenticate": "Bearer"})
    await client.post("/", json=call(1))
    response = await client.post("/", json=call(2))
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    first, second = collector.events("tool_call")
    assert first["fields"]["error"] == {"type": "MCPError", "code": -32020, "message": "no"}
    assert (second["meta"]["unanswered"], second["meta"]["http_status"]) == ("no_answer", 401)


async def test_a_server_that_breaks_off_breaks_the_client_off(client, server, collector):
    server.will(b":\n\n", None, headers=SSE)
    with pytest.raises(httpx.RemoteProtocolError):
        await client.post("/", json=call(1))
    assert await unanswered(collector) == "server_left"


async def test_a_server_out_of_reach_is_a_502(collector):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        async with proxied(f"http://127.0.0.1:{not_listening.getsockname()[1]}") as client:
            response = await client.post("/", json=call(1))
    assert response.status_code == 502
    assert "ConnectError" in response.json()["error"]["message"]
    assert await unanswered(collector) == "server_left"


@pytest.mark.parametrize(
    ("version", "cause"), [("2025-11-25", "client_left"), ("2026-07-28", "cancelled")]
)
async def test_closing_the_stream_cancels_only_in_the_new_era(
    client, server, collector, version, cause
):
    server.will(server.hold, headers=SSE)
    async with client.stream("POST", "/", json=call(1), headers={"Mcp-Protocol-Version": version}):
        pass
    assert await unanswered(collector) == cause


@pytest.mark.parametrize(
    ("method", "status", "cause"),
    [("DELETE", 200, "client_left"), ("GET", 404, "server_left"), (None, None, "no_answer")],
)
async def test_a_call_that_could_be_resumed_waits_until_it_cannot(
    client, server, collector, monkeypatch, method, status, cause
):
    if method is None:
        monkeypatch.setattr(sessions, "RESUME_WAIT_S", 0)
    server.will(b"id: 1\ndata:\n\n", headers=SSE)
    await client.post("/", json=call(1), headers=SESSION)
    if method:
        assert collector.events("tool_call") == []
        server.will(status=status)
        await client.request(method, "/", headers=SESSION | {"Last-Event-ID": "1"})
    assert await unanswered(collector) == cause


async def test_an_encoded_reply_is_read_and_an_encoded_request_declared(client, server, collector):
    zipped = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    for _ in range(2):
        server.will(gzip.compress(json.dumps(answer(1)).encode()), headers=zipped)
    assert (await client.post("/", json=call(1))).json() == answer(1)
    await client.post("/", content=gzip.compress(json.dumps(call(1)).encode()), headers=zipped)
    assert text_of(collector.only("tool_call")) == "found"
    assert collector.gaps() == [("unreadable", "mcp-proxy")]


async def test_a_redirect_is_followed_on_the_upstream_alone(client, server, collector):
    with Scripted() as other:
        server.will(status=307, headers={"Location": f"{server.url}/moved", "Set-Cookie": "a=1"})
        server.will(answer(1))
        server.will(status=307, headers={"Location": other.url})
        assert (await client.post("/", json=call(1))).json() == answer(1)
        client.cookies.clear()
        assert (await client.post("/", json=call(2))).status_code == 307
    assert other.requests == []
    assert server.requests[1][1] == "/moved"
    assert not any("Cookie" in headers for _, _, headers, _ in server.requests)
    assert [entry["meta"]["status"] for entry in collector.events("tool_call")] == ["ok", "error"]


async def test_no_request_can_name_another_upstream(server, collector):
    with Scripted() as other:
        there = other.url.removeprefix("http://")
        async with proxied(server.url) as client:
            for target in (f"{other.url}/mcp", f"//{there}/mcp"):
                server.will(answer(1))
                headers = {"Host": there, "X-Forwarded-Host": there}
                options = {"headers": headers, "extensions": {"target": target.encode()}}
                await client.post("/", json=call(1), **options)
    assert (len(server.requests), other.requests) == (2, [])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "page.test"}, 421),
        ({"Host": "127.0.0.1.page.test"}, 421),
        ({"Origin": "https://page.test"}, 403),
        ({"Origin": "http://192.0.2.1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "LOCALHOST:1", "Origin": "http://localhost:6274"}, 200),
        ({"Host": "proxy.test:80", "Origin": "https://proxy.test"}, 200),
    ],
)
async def test_a_web_page_gains_nothing_by_the_proxy(server, collector, headers, status):
    server.will(answer(1))
    async with proxied(server.url, allowed={"proxy.test"}) as client:
        assert (await client.post("/", json=call(1), headers=headers)).status_code == status
    origins = [got["Origin"] for _, _, got, _ in server.requests]
    assert origins == ([headers["Origin"]] if status == 200 else [])
    assert len(collector.events()) == len(origins)


async def test_a_request_past_the_limit_is_refused(client, server, monkeypatch):
    monkeypatch.setattr(streamable_http, "MAX_MESSAGE_BYTES", 100)
    assert (await client.post("/", json=call(1, text="x" * 100))).status_code == 413
    assert server.requests == []


@pytest.mark.parametrize("broken", ["asked", "answered"])
async def test_a_failure_to_record_is_a_gap_and_not_the_call_s(
    client, server, collector, monkeypatch, strict, broken
):
    collector.expects_own_failures = True
    monkeypatch.setattr(conversation.entries, broken, None)
    server.will(answer(1))
    server.will(answer(1))
    assert (await client.post("/", json=call(1))).json() == answer(1)
    assert collector.gaps() == [("unclassified", "mcp-proxy")]
    assert collector.only("gap")["run"] == "claim-881"
    monkeypatch.setattr(process, "backlog", None)
    assert (await client.post("/", json=call(1))).json() == answer(1)


@pytest.mark.slow
def test_stopping_the_command_records_the_calls_still_open(server, collector):
    server.will(server.hold, headers=SSE)
    with httpx.Client() as client, http_proxy(server.url, "--run-id", REF) as proxy:
        response = client.send(client.build_request("POST", proxy.url, json=call(1)), stream=True)
    assert response.status_code == 200
    assert arrived(collector)[0]["meta"]["unanswered"] == "proxy_stopped"
