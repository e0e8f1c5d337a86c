"""`serve --replay` as a user runs it, before a client that knows nothing of the SDK."""

import json
import os
import signal
import threading
from pathlib import Path

import httpx
import openai
import pytest

from tests.support.deployment import bitexact
from tests.support.model_proxy import Serve
from tests.support.model_server import Reply
from tests.support.packs import Draft, Run

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"


def question(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


def conversation(url, headers):
    """Return what the client made of each call."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="sk-0", default_headers=headers)
    with client, httpx.Client(base_url=url, headers=headers) as http:

        def raw(text, **options):
            chunks = []
            try:
                with http.stream("POST", CHAT, json=question(text), **options) as response:
                    chunks += [response.status_code, response.headers["content-type"]]
                    chunks += response.iter_bytes()
            except httpx.TransportError as error:
                chunks.append(type(error))
            return chunks

        return [
            raw("Breaks off"),
            raw("Never answers", timeout=0.5),
            raw("Stalls", timeout=0.5),
            client.chat.completions.create(**question("Is retried")),
            list(client.chat.completions.create(**question("Streams", stream=True))),
            raw("Plain"),
        ]


def test_a_run_that_serve_recorded_comes_back_byte_for_byte(model, tmp_path):
    never, stream = threading.Event(), {"content_type": "text/event-stream", "streamed": True}
    model.script += [
        Reply([b"data: 1\n\n", None], **stream),
        Reply([b"{}"], hold=never),
        Reply([b"data: 1\n\n", never], **stream),
        Reply([b"{}"], status=429, headers={"retry-after-ms": "1"}),
    ]
    with Serve(tmp_path / "live.log", "--upstream", model.url) as live:
        recorded = conversation(live.url, {"X-BitExact-Run-Id": "loan-42"})
    never.set()
    ends = [httpx.RemoteProtocolError, httpx.ReadTimeout, httpx.ReadTimeout]
    assert [each[-1] for each in recorded[:3]] == ends

    with Serve(tmp_path / "log", "--replay", "loan-42") as again:
        assert conversation(again.url, {}) == recorded
        assert again.stop(signal.SIGINT) == 0
    assert len(model.requests) == 7
    (_, report) = again.log.read_text().splitlines()
    assert report.startswith("loan-42: same (7 of 7 recorded calls served")
    assert len(json.loads(bitexact("list", "--json").stdout)["runs"]) == 1


@pytest.fixture
def pack(tmp_path):
    meta = {"method": "POST", "status": "ok", "http_status": 200}
    request = json.dumps(question("Plan"))
    fields = {"url": f"https://api.openai.com{CHAT}", "request": request, "response": "planned"}
    run = Run().open().add("http_call", meta, fields).call().end().seal()
    (tmp_path / "loan.zip").write_bytes(Draft(run).zip())
    return tmp_path / "loan.zip"


def test_a_miss_is_told_at_once_and_a_page_is_refused(pack, tmp_path):
    with Serve(tmp_path / "log", "--replay", pack, "--ignore", "trace", "--json") as serve:
        url, plan = serve.url + CHAT, question("Plan", trace=7)
        assert httpx.post(url, json=plan, headers={"Origin": "https://a.test"}).status_code == 403
        missed = httpx.post(url, json=question("Skip"))
        assert missed.status_code == 400
        assert "step 1: model call" in missed.json()["error"]["message"]
        assert '+ replayed  "Skip"' in serve.log.read_text()
        assert httpx.post(url, json=plan).text == "planned"
        assert serve.stop() == 1
        assert json.loads(serve.process.stdout.read())["status"] == "diverged"
    assert not Path(os.environ["BITEXACT_HOME"]).exists()


def test_a_call_that_never_comes_is_a_finding(pack, tmp_path):
    with Serve(tmp_path / "log", "--replay", pack) as serve:
        assert serve.stop() == 1
    assert "step 1: model call POST /chat/completions was never" in serve.log.read_text()


def test_it_refuses_an_upstream_and_a_run_that_does_not_verify(pack):
    serve = ("serve", "--port", 0, "--replay", pack)
    assert "no --upstream" in bitexact(*serve, "--upstream", "http://127.0.0.1:1", expect=64).stderr
    assert bitexact(*serve, "--expect-recorder-key", "ab" * 32, expect=2).stdout == ""
    assert "goes with --replay" in bitexact(*serve[:3], "--ignore", "a", expect=64).stderr
