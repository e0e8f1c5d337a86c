"""What holds for a wrapped client and for `run.base_url` alike, with the providers' packages."""

import contextvars
import gc
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest

import bitexact
from bitexact import _secrets
from tests.sdk.fake_collector import wait_until
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Reply

KEY = "sk-test-4f9a1c77d2"
ASK = {"model": "m-1", "messages": [{"role": "user", "content": "Décide"}]}
CLIENT = {"api_key": KEY, "max_retries": 0}


@pytest.fixture(params=["wrapped", "base_url"])
def connect(request, model, monkeypatch):
    """Make a client of some class that records into a run, by each of the two ways."""
    monkeypatch.setenv("BITEXACT_UPSTREAM", model.url)

    def client_for(run, client_type=openai.OpenAI):
        is_openai = "OpenAI" in client_type.__name__
        address = run.base_url if request.param == "base_url" else model.url
        client = client_type(base_url=address + "/v1" * is_openai, **CLIENT)
        wrap = bitexact.wrap_openai if is_openai else bitexact.wrap_anthropic
        return client if request.param == "base_url" else wrap(client)

    return client_for


def check_calls_are_on_record(collector, model, provider):
    calls = collector.events("http_call")
    assert len(calls) == len(model.requests) > 0
    for call, seen in zip(calls, model.requests, strict=True):
        assert call["fields"] == {
            "url": model.url + seen.path,
            "request": seen.body.decode(),
            "response": seen.answer.decode(),
        }
        assert (call["prov"], call["via"]) == ("observed", "proxy")
        expected = {"provider": provider, "model": "m-1", "status": "ok", "http_status": 200}
        expected.update(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)
        assert call["meta"].items() >= {**expected, "observed_from": "agent_process"}.items()
        assert KEY in str(seen.headers)
    assert collector.kinds() == ["run_meta", *["http_call"] * len(calls), "run_end"]
    assert KEY.encode() not in b"".join(collector.requests)


def held_stream(model):
    """Script a chat stream that stops after its first event until the returned event is set."""
    reply = model.reply_to("/chat/completions", {"stream": True})
    reply.chunks.insert(1, threading.Event())
    model.script.append(reply)
    return reply.chunks[0].decode(), reply.chunks[1]


def test_openai_calls_are_recorded_byte_for_byte(collector, model, connect):
    with bitexact.run("r") as run:
        client = connect(run)
        assert client.chat.completions.create(**ASK).choices[0].message.content == model.text
        usage = {"include_usage": True}
        assert list(client.chat.completions.create(**ASK, stream=True, stream_options=usage))
        assert client.responses.create(model="m-1", input="x").output_text == model.text
        assert list(client.responses.create(model="m-1", input="x", stream=True))

    check_calls_are_on_record(collector, model, "openai")


def test_anthropic_calls_are_recorded_byte_for_byte(collector, model, connect):
    with bitexact.run("r") as run:
        client = connect(run, anthropic.Anthropic)
        assert client.messages.create(**ASK, max_tokens=9).content[0].text == model.text
        with client.messages.stream(**ASK, max_tokens=9) as stream:
            assert "".join(stream.text_stream) == model.text

    check_calls_are_on_record(collector, model, "anthropic")


async def test_async_openai_calls_are_recorded(collector, model, connect):
    async with bitexact.run("r") as run, connect(run, openai.AsyncOpenAI) as client:
        await client.chat.completions.create(**ASK)
        stream = await client.responses.create(model="m-1", input="x", stream=True)
        assert [event async for event in stream]

    check_calls_are_on_record(collector, model, "openai")


async def test_async_anthropic_calls_are_recorded(collector, model, connect):
    async with bitexact.run("r") as run, connect(run, anthropic.AsyncAnthropic) as client:
        await client.messages.create(**ASK, max_tokens=9)
        async with client.messages.stream(**ASK, max_tokens=9) as stream:
            assert await stream.get_final_text() == model.text

    check_calls_are_on_record(collector, model, "anthropic")


@pytest.mark.parametrize("deployment", [None, "m-1"])
async def test_azure_clients_keep_their_routes(collector, model, deployment):
    azure = {"azure_endpoint": model.url, "azure_deployment": deployment, "api_version": "v"}
    async with bitexact.run("r"):
        bitexact.wrap_openai(openai.AzureOpenAI(**azure, **CLIENT)).chat.completions.create(**ASK)
        async with bitexact.wrap_openai(openai.AsyncAzureOpenAI(**azure, **CLIENT)) as client:
            await client.chat.completions.create(**ASK)

    paths = {request.path for request in model.requests}
    assert paths == {"/openai/deployments/m-1/chat/completions?api-version=v"}
    check_calls_are_on_record(collector, model, "azure")


@pytest.mark.parametrize("closes", [True, False])
def test_a_stream_arrives_as_it_is_sent_and_one_left_is_abandoned(
    collector, model, connect, closes
):
    first_event, rest = held_stream(model)
    with bitexact.run("r") as run:
        stream = connect(run).chat.completions.create(**ASK, stream=True)
        assert next(stream).choices[0].delta.content
        if closes:
            stream.close()
    stream.close()
    rest.set()

    call = collector.only("http_call")
    assert (call["meta"]["status"], call["fields"]["response"]) == ("abandoned", first_event)
    assert collector.kinds() == ["run_meta", "http_call", "run_end"]


def test_a_stream_read_on_after_the_run_is_served_and_declared(collector, model, connect):
    _, rest = held_stream(model)
    with bitexact.run("r") as run:
        stream = connect(run).chat.completions.create(**ASK, stream=True)
        next(stream)
    rest.set()

    assert len(list(stream)) == 2
    assert collector.gaps() == [("run_ended", "model_call")]


def test_a_broken_stream_fails_for_the_client_and_on_the_record(collector, model, connect):
    model.script.append(Reply([b"data: {}\n\n", None], 200, "text/event-stream", streamed=True))
    with bitexact.run("r") as run, pytest.raises((openai.APIError, httpx2.HTTPError)):
        list(connect(run).chat.completions.create(**ASK, stream=True))

    call = collector.only("http_call")
    assert (call["meta"]["status"], call["fields"]["response"]) == ("error", "data: {}\n\n")
    assert call["fields"]["error"]["type"]


def test_a_call_that_times_out_is_recorded_while_the_run_goes_on(collector, model, connect):
    never = threading.Event()
    model.script.append(Reply([b"{}"], hold=never))
    with bitexact.run("r") as run:
        with pytest.raises(openai.APITimeoutError):
            connect(run).chat.completions.create(**ASK, timeout=0.2)
        wait_until(lambda: collector.received("http_call"))
    never.set()

    call = collector.only("http_call")
    assert call["meta"]["status"] in ("error", "abandoned")
    assert "response" not in call["fields"]


def test_credentials_are_not_recorded_wherever_they_travel(collector, model, connect):
    echo = json.dumps({"error": {"message": f"Incorrect API key: {KEY}"}}).encode()
    model.script.append(Reply([echo], status=401))
    hosted_tool = {"type": "mcp", "server_label": "crm", "authorization": "secret-for-the-tool"}
    with bitexact.run("r") as run, pytest.raises(openai.AuthenticationError, match=KEY):
        connect(run).responses.create(
            model="m-1", input="x", tools=[hosted_tool], extra_query={"key": "secret-in-the-url"}
        )

    meta = collector.only("http_call")["meta"]
    assert (meta["status"], meta["http_status"], meta["credentials_removed"]) == (
        "error",
        401,
        True,
    )
    assert b"secret-for-the-tool" in model.requests[0].body
    assert not any(word in b"".join(collector.requests) for word in (KEY.encode(), b"secret-"))


def test_bodies_are_kept_decoded_and_binary_ones_tagged(collector, model, connect):
    answer = model.reply_to("/chat/completions", ASK).chunks[0]
    model.script.append(Reply([gzip.compress(answer)], headers={"Content-Encoding": "gzip"}))
    model.script.append(Reply([b"\xff\x00"], content_type="audio/mpeg"))
    model.script.append(Reply([b"{}"]))
    with bitexact.run("r") as run:
        client = connect(run)
        assert client.chat.completions.create(**ASK).choices[0].message.content == model.text
        assert client.audio.speech.create(model="m", voice="v", input="x").content == b"\xff\x00"
        client.files.create(file=("a.txt", b"uploaded"), purpose="batch")

    zipped, binary, upload = (call["fields"] for call in collector.events("http_call"))
    assert (zipped["response"], binary["response"]) == (answer.decode(), {"$base64": "/wA="})
    assert upload["request"].encode() == model.requests[2].body


@pytest.mark.slow
def test_a_body_too_large_to_record_still_reaches_the_client(collector, model, connect):
    model.script.append(Reply([b"x" * 2**20] * 17, content_type="audio/mpeg", streamed=True))
    with bitexact.run("r") as run:
        speech = connect(run).audio.speech.create(model="m", voice="v", input="x")

    gap = collector.only("gap")["meta"]
    assert (gap["cause"], gap["field"]) == ("oversize", "response")
    assert gap["size"] == len(speech.content) == 17 * 2**20


def test_a_client_that_outlives_its_run_still_works(collector, model, connect):
    with bitexact.run("r") as run:
        client = connect(run)
    del run
    gc.collect()

    assert client.chat.completions.create(**ASK).choices[0].message.content == model.text
    assert collector.gaps() == [("run_ended", "model_call")]
    assert collector.only("gap")["exec"] == collector.only("run_end")["exec"]


def test_wrapping_again_records_once(collector, model, connect):
    with bitexact.run("r") as run:
        bitexact.wrap_openai(connect(run)).with_options(timeout=9).chat.completions.create(**ASK)

    check_calls_are_on_record(collector, model, "openai")


def test_a_refused_run_still_forwards(collector, model, connect):
    with bitexact.run("not/valid") as run:
        assert connect(run).chat.completions.create(**ASK).choices

    assert collector.kinds() == ["refused"]


def test_the_client_passed_in_is_untouched_and_keeps_its_transport(collector, model):
    answer = model.reply_to("/chat/completions", ASK).chunks[0]
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=json.loads(answer)))
    custom = openai.OpenAI(http_client=httpx2.Client(transport=transport), **CLIENT)
    plain = openai.OpenAI(base_url=model.url, **CLIENT)
    with bitexact.run("r"):
        bitexact.wrap_openai(custom).chat.completions.create(**ASK)
        bitexact.wrap_openai(plain)
        gc.collect()
        plain.chat.completions.create(**ASK)

    assert collector.only("http_call")["meta"]["output_tokens"] == OUTPUT_TOKENS
    assert len(model.requests) == 1


def test_a_client_wrapped_once_serves_each_run_and_names_the_tools_frame(collector, model):
    client = bitexact.wrap_openai(openai.OpenAI(base_url=model.url, **CLIENT))

    @bitexact.record_tool
    def sub_agent():
        return client.chat.completions.create(**ASK).id

    sub_agent()
    for name in ("a", "b"):
        with bitexact.run(name):
            sub_agent()

    frames = [(e["run"], e["frame"]) for e in collector.events("tool_call")]
    assert [(e["run"], e["within"]) for e in collector.events("http_call")] == frames
    assert len(frames) == 2


def test_what_cannot_be_wrapped_comes_back_with_a_gap(collector):
    identity = {"type": "x509", "identity_provider_id": "p", "service_account_id": "s"}
    by_certificate = openai.OpenAI(workload_identity=identity, base_url="https://127.0.0.1:9/v1")
    with bitexact.run("r"):
        for client in ("not a client", by_certificate):
            assert bitexact.wrap_openai(client) is client

    assert collector.gaps() == [("invalid_argument", "wrap_openai")] * 2


def test_a_call_with_no_run_goes_to_the_clients_run_only_while_that_is_alone(collector, model):
    with bitexact.run("a"), ThreadPoolExecutor(1) as pool:
        client = bitexact.wrap_openai(openai.OpenAI(base_url=model.url, **CLIENT))
        pool.submit(client.chat.completions.create, **ASK).result()
        elsewhere = contextvars.Context()
        other = elsewhere.run(bitexact.run("b").__enter__)
        pool.submit(client.chat.completions.create, **ASK).result()
        left_behind = elsewhere.copy()
        elsewhere.run(other.__exit__, None, None, None)
        left_behind.run(client.chat.completions.create, **ASK)

    assert collector.only("http_call")["run"] == "a"
    gaps = [(gap["run"], gap["meta"]["cause"]) for gap in collector.events("gap")]
    assert gaps == [("a", "run_context_lost"), ("b", "run_context_lost"), ("b", "run_ended")]


def test_an_echoed_credential_is_kept_out_of_every_recorded_error(collector, model, connect):
    _secrets._recent.clear()
    refusal = {"error": {"message": f"Bad key {KEY}"}}
    model.script.append(Reply([json.dumps(refusal).encode()], status=401))

    @bitexact.record_tool
    @bitexact.record_check
    def ask(client):
        client.chat.completions.create(**ASK)

    with pytest.raises(openai.AuthenticationError, match=KEY), bitexact.run("r") as run:
        ask(connect(run))

    for kind in ("tool_call", "run_end"):
        assert "Bad key REDACTED" in collector.only(kind)["fields"]["error"]["message"]
    assert KEY.encode() not in b"".join(collector.requests)


def test_a_hosted_tools_echoed_credential_is_kept_out_of_the_runs_error(collector, model, connect):
    model.script.append(Reply([b'{"error":{"message":"crm refused crm-4f9a1c"}}'], status=424))
    tool = {"type": "mcp", "server_label": "crm", "headers": {"X-Auth-Token": "crm-4f9a1c"}}
    with pytest.raises(openai.APIStatusError, match="crm-4f9a1c"), bitexact.run("r") as run:
        connect(run).responses.create(model="m-1", input="x", tools=[tool])

    assert "crm refused REDACTED" in collector.only("run_end")["fields"]["error"]["message"]
    assert b"crm-4f9a1c" not in b"".join(collector.requests)


def test_only_the_credentials_used_most_recently_are_remembered():
    for number in range(2000):
        _secrets.remember([b"in-steady-use", b"once-%04d" % number])

    assert len(_secrets._recent) == 1024
    assert _secrets.scrub("in-steady-use once-0000 once-1999") == "REDACTED once-0000 REDACTED"
