"""Each provider's real client, through `bitexact serve` and through `run.base_url`."""

import base64
import json
import os
import threading
from contextlib import contextmanager
from typing import NamedTuple

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EventStreamError
from google import genai
from google.oauth2.credentials import Credentials

import bitexact
from bitexact._models import aws
from tests.sdk.fake_collector import wait_until
from tests.support.bedrock_server import REGION, BedrockServer, event, event_stream
from tests.support.model_proxy import proxy_on_a_thread
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer

KEY = "sk-test-4f9a1c77d2"
ASK = {"model": "m-1", "messages": [{"role": "user", "content": "Décide"}]}
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
TOKENS = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}

ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.m-1:0"
CONVERSE = {"modelId": ARN, "messages": [{"role": "user", "content": [{"text": "Décide"}]}]}
AGENT, PROXY = "AKIATHEAGENTSOWN", "ASIATHEPROXYSOWN"
ACCOUNTS = {
    AGENT: ("agent-secret/0123456789", "agent+session/token=="),
    PROXY: ("proxy-secret/0123456789", "proxy+session/token=="),
}


class Way(NamedTuple):
    name: str
    url: str
    headers: dict


@pytest.fixture(params=["serve", "base_url"])
def way(request, collector):
    """Open a run, and give the address and the headers with which a client records into it."""

    @contextmanager
    def through(upstream):
        with bitexact.run("r", upstream=upstream.url) as run:
            if request.param == "base_url":
                yield Way(request.param, run.base_url, {})
            else:
                with proxy_on_a_thread(upstream.url) as url:
                    yield Way(request.param, url, run.headers)

    return through


@pytest.fixture
def bedrock(monkeypatch):
    """The process's own credentials are the proxy's. A client is given the agent's."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", PROXY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", ACCOUNTS[PROXY][0])
    monkeypatch.setenv("AWS_SESSION_TOKEN", ACCOUNTS[PROXY][1])
    aws._session.cache_clear()
    with BedrockServer(dict(ACCOUNTS)) as server:
        yield server
    aws._session.cache_clear()


def bedrock_client(url, headers, *, account=AGENT, named_at="before-sign"):
    client = boto3.Session(account, *ACCOUNTS[account], REGION).client(
        "bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
    )

    def name_the_run(request, **_):
        for name, value in headers.items():
            request.headers[name] = value

    client.meta.events.register(f"{named_at}.bedrock-runtime.*", name_the_run)
    return client


def body_of(field):
    return base64.b64decode(field["$base64"]) if isinstance(field, dict) else field.encode()


def check_record(collector, server, used, provider, *, model="m-1", tokens=TOKENS):
    calls = collector.events("http_call")
    assert len(calls) == len(server.requests) > 0
    observer = "outside" if used.name == "serve" else "agent_process"
    for call, seen in zip(calls, server.requests, strict=True):
        fields = call["fields"]
        assert fields["url"] == server.url + seen.path
        assert (body_of(fields["request"]), body_of(fields["response"])) == (seen.body, seen.answer)
        assert (call["run"], call["prov"], call["via"]) == ("r", "observed", "proxy")
        expected = {"provider": provider, "model": model, "status": "ok", "http_status": 200}
        assert call["meta"].items() >= {**expected, **tokens, "observed_from": observer}.items()
        assert call["meta"]["duration_us"] > 0
        assert "x-bitexact-run-id" not in seen.headers
    assert collector.events("gap") == collector.events("refused") == []
    check_no_credential_is_kept(collector)


def check_no_credential_is_kept(collector):
    secrets = [KEY, *ACCOUNTS, *(part for account in ACCOUNTS.values() for part in account)]
    recorded = b"".join(collector.requests).decode()
    assert [secret for secret in secrets if secret in recorded] == []


def test_openai_chat_and_responses(collector, model, way):
    with way(model) as used:
        client = openai.OpenAI(base_url=f"{used.url}/v1", api_key=KEY, default_headers=used.headers)
        assert client.chat.completions.create(**ASK).choices[0].message.content == model.text
        chunks = client.chat.completions.create(**ASK, **COUNTED)
        assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == model.text
        assert client.responses.create(model="m-1", input="x").output_text == model.text
        *_, last = client.responses.create(model="m-1", input="x", stream=True)
        assert last.response.output_text == model.text

    check_record(collector, model, used, "openai")
    assert {seen.headers["authorization"] for seen in model.requests} == {f"Bearer {KEY}"}


def test_openai_embeddings(collector, model, way):
    with way(model) as used:
        client = openai.OpenAI(base_url=f"{used.url}/v1", api_key=KEY, default_headers=used.headers)
        assert client.embeddings.create(model="m-1", input="x").data[0].embedding == [0.25, -0.5]

    check_record(collector, model, used, "openai", tokens={"input_tokens": INPUT_TOKENS})


def test_anthropic(collector, model, way):
    with way(model) as used:
        client = anthropic.Anthropic(base_url=used.url, api_key=KEY, default_headers=used.headers)
        assert client.messages.create(**ASK, max_tokens=9).content[0].text == model.text
        with client.messages.stream(**ASK, max_tokens=9) as stream:
            assert stream.get_final_text() == model.text

    check_record(collector, model, used, "anthropic")


def test_azure(collector, model, way):
    with way(model) as used:
        client = openai.AzureOpenAI(
            azure_endpoint=used.url, api_version="v", api_key=KEY, default_headers=used.headers
        )
        assert client.chat.completions.create(**ASK).choices[0].message.content == model.text
        assert list(client.chat.completions.create(**ASK, **COUNTED))

    check_record(collector, model, used, "azure")
    paths = {(seen.path, seen.headers["api-key"]) for seen in model.requests}
    assert paths == {("/openai/deployments/m-1/chat/completions?api-version=v", KEY)}


@pytest.mark.parametrize("provider", ["gemini", "vertex"])
def test_google(collector, model, way, provider):
    vertex = {"vertexai": True, "project": "p", "location": "europe-west4"}
    login = (
        {"api_key": KEY} if provider == "gemini" else {**vertex, "credentials": Credentials(KEY)}
    )
    with way(model) as used:
        options = {"base_url": used.url, "headers": used.headers}
        with genai.Client(**login, http_options=options) as client:
            assert client.models.generate_content(model="m-1", contents="x").text == model.text
            chunks = client.models.generate_content_stream(model="m-1", contents="x")
            assert "".join(chunk.text for chunk in chunks) == model.text

    check_record(collector, model, used, provider)
    assert all(KEY in str(seen.headers) for seen in model.requests)


@pytest.mark.parametrize("named_at", ["before-sign", "before-send"])
def test_bedrock_is_signed_again_for_the_upstream(collector, bedrock, way, named_at):
    with way(bedrock) as used:
        client = bedrock_client(used.url, used.headers, named_at=named_at)
        assert client.converse(**CONVERSE)["output"]["message"]["content"] == [
            {"text": bedrock.text}
        ]
        events = list(client.converse_stream(**CONVERSE)["stream"])
        assert events[1]["contentBlockDelta"]["delta"]["text"] == bedrock.text
        answer = client.invoke_model(modelId=ARN, body=b'{"prompt": "x"}')
        assert json.load(answer["body"]) == {"generation": bedrock.text}
        first, _ = client.invoke_model_with_response_stream(modelId=ARN, body=b"{}")["body"]
        assert json.loads(first["chunk"]["bytes"]) == {"generation": bedrock.text}

    check_record(collector, bedrock, used, "bedrock", model=ARN)
    assert bedrock.signers == [PROXY if used.name == "serve" else AGENT] * 4
    assert all("inference-profile%2Feu.m-1%3A0/" in seen.path for seen in bedrock.requests)


def test_anthropics_bedrock_client_is_signed_again_too(collector, bedrock, way):
    bedrock.script.append(ModelServer.reply_to(bedrock, "/messages", ASK))
    secret, token = ACCOUNTS[AGENT]
    login = {"aws_access_key": AGENT, "aws_secret_key": secret, "aws_session_token": token}
    with way(bedrock) as used:
        client = anthropic.AnthropicBedrock(
            base_url=used.url, aws_region=REGION, default_headers=used.headers, **login
        )
        assert client.messages.create(**ASK, max_tokens=9).content[0].text == bedrock.text

    check_record(collector, bedrock, used, "bedrock")
    assert bedrock.signers == [PROXY if used.name == "serve" else AGENT]


@pytest.mark.parametrize(("account", "keeps_host"), [(AGENT, True), (PROXY, False)])
def test_a_signature_for_the_real_host_passes_untouched(
    collector, bedrock, way, account, keeps_host
):
    signed = []
    with way(bedrock) as used:

        def divert(request, **_):
            signed.append(request.headers["Authorization"].decode())
            request.url = request.url.replace(bedrock.url, used.url)
            if keeps_host:
                request.headers["Host"] = bedrock.url.removeprefix("http://")

        client = bedrock_client(bedrock.url, used.headers, account=account, named_at="before-send")
        client.meta.events.register("before-send.bedrock-runtime.*", divert)
        client.converse(**CONVERSE)

    check_record(collector, bedrock, used, "bedrock", model=ARN)
    assert [seen.headers["authorization"] for seen in bedrock.requests] == signed
    assert bedrock.signers == [account]


def test_the_proxy_signs_with_a_profile_when_its_environment_has_no_keys(
    collector, bedrock, monkeypatch
):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}")
    secret, token = ACCOUNTS[PROXY]
    with open(os.environ["AWS_SHARED_CREDENTIALS_FILE"], "w") as file:
        file.write(f"[default]\naws_access_key_id={PROXY}\naws_secret_access_key={secret}\n")
        file.write(f"aws_session_token={token}\n")
    with bitexact.run("r") as run, proxy_on_a_thread(bedrock.url) as url:
        bedrock_client(url, run.headers).converse(**CONVERSE)

    assert bedrock.signers == [PROXY]


def test_credentials_that_cannot_be_loaded_fail_the_call_by_name(collector, bedrock, monkeypatch):
    with bitexact.run("r") as run, proxy_on_a_thread(bedrock.url) as url:
        client = bedrock_client(url, run.headers)
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.setenv("AWS_PROFILE", "absent")
        with pytest.raises(ClientError, match=r"cannot load AWS credentials \(ProfileNotFound\)"):
            client.converse(**CONVERSE)

    assert (collector.only("http_call")["meta"]["status"], bedrock.requests) == ("error", [])


def test_a_refused_signature_is_recorded_without_what_it_echoes(collector, bedrock, way):
    bedrock.accounts = {key: ("another secret", token) for key, (_, token) in ACCOUNTS.items()}
    with way(bedrock) as used, pytest.raises(ClientError, match="session/token"):
        bedrock_client(used.url, used.headers).converse(**CONVERSE)

    call = collector.only("http_call")
    assert (call["meta"]["status"], call["meta"]["http_status"]) == ("error", 403)
    assert bedrock.requests[0].headers["authorization"][-64:] not in call["fields"]["response"]
    check_no_credential_is_kept(collector)


def test_an_exception_inside_a_bedrock_stream_is_an_error(collector, bedrock, way):
    throttled = event("throttlingException", {"message": "slow down"}, "exception")
    bedrock.script.append(event_stream(event("messageStart", {"role": "assistant"}), throttled))
    with way(bedrock) as used:
        with pytest.raises(EventStreamError, match="slow down"):
            list(bedrock_client(used.url, used.headers).converse_stream(**CONVERSE)["stream"])
        wait_until(lambda: collector.received("http_call"))

    meta = collector.only("http_call")["meta"]
    assert (meta["status"], meta["http_status"]) == ("error", 200)


def test_a_bedrock_stream_arrives_as_it_is_sent(collector, bedrock, way):
    first, rest = event("messageStart", {"role": "assistant"}), threading.Event()
    bedrock.script.append(event_stream(first, rest, event("messageStop", {})))
    with way(bedrock) as used:
        stream = bedrock_client(used.url, used.headers).converse_stream(**CONVERSE)["stream"]
        assert next(iter(stream)) == {"messageStart": {"role": "assistant"}}
        stream.close()
    rest.set()

    call = collector.only("http_call")
    assert (call["meta"]["status"], body_of(call["fields"]["response"])) == ("abandoned", first)
