"""One call, one entry, when a call crosses `bitexact serve` and is seen in the agent too."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import time_ns

import openai
import pytest

import bitexact
from bitexact._context import ACTIVE
from bitexact._models import aws
from bitexact._sightings import MODEL, Call
from tests.sdk.test_model_calls import ASK, CLIENT
from tests.support.model_proxy import proxy_on_a_thread

OTHER = "other/5be1c0de00112233"


@pytest.fixture(params=["wrapped", "base_url", "both"])
def observed(request, collector, model):
    """Open a run, and give it with a client that the SDK observes and that calls the proxy."""

    @contextmanager
    def run_and_client():
        with proxy_on_a_thread(model.url) as proxy, bitexact.run("r", upstream=proxy) as run:
            address = proxy if request.param == "wrapped" else run.base_url
            client = openai.OpenAI(base_url=f"{address}/v1", **CLIENT)
            yield run, client if request.param == "base_url" else bitexact.wrap_openai(client)

    return run_and_client


def observers(collector):
    return sorted((e["run"], e["meta"]["observed_from"]) for e in collector.events("http_call"))


def test_repeated_and_parallel_calls_leave_only_the_proxys_entries(collector, model, observed):
    with observed() as (run, client), ThreadPoolExecutor(4) as pool:

        def ask(stream):
            return list(
                client.chat.completions.create(**ASK, stream=stream, extra_headers=run.headers)
            )

        assert all(pool.map(run.propagate(ask), [True, False] * 4))

    assert (
        observers(collector) == [("r", "outside")] * len(model.requests) == [("r", "outside")] * 8
    )
    assert collector.gaps() == []


def test_each_such_call_still_cancels_one_report(collector, observed):
    with observed() as (run, client):
        report = Call(MODEL, time_ns(), response_id="chatcmpl-1")
        for stream in (True, False):
            list(client.chat.completions.create(**ASK, stream=stream, extra_headers=run.headers))
        cancelled = [ACTIVE.get()[0].sightings.cancels(report, "framework") for _ in range(3)]

    assert cancelled == [True, True, False]


@pytest.mark.parametrize("named", ["r", "r, r"])
def test_the_runs_bare_id_is_sent_as_its_execution(collector, observed, named):
    with observed() as (_, client):
        client.chat.completions.create(**ASK, extra_headers={"X-BitExact-Run-Id": named})

    assert observers(collector) == [("r", "outside")]
    assert collector.only("http_call")["exec"] == collector.only("run_meta")["exec"]
    assert collector.only("run_end")["meta"]["shared"] is True


def test_a_signed_bare_id_is_sent_as_it_is_and_the_run_keeps_its_entry(
    collector, observed, monkeypatch
):
    monkeypatch.setattr(collector, "check_contract", lambda: None)  # An SDK always gives `exec`.
    monkeypatch.setattr(aws, "keys_of_this_process", lambda: None)
    signed = {
        "X-BitExact-Run-Id": "r",
        "X-Amz-Date": "20260331T091422Z",
        "Authorization": "AWS4-HMAC-SHA256 Credential=AKIA0/20260331/eu-west-1/bedrock/aws4_request"
        f", SignedHeaders=host;x-bitexact-run-id, Signature={'0' * 64}",
    }
    with observed() as (_, client):
        client.chat.completions.create(**ASK, extra_headers=signed)

    calls = {e["meta"]["observed_from"]: "exec" in e for e in collector.events("http_call")}
    assert calls == {"outside": False, "agent_process": True}


def test_a_call_that_names_another_run_or_none_keeps_its_own_entry(collector, observed):
    with observed() as (_, client):
        client.chat.completions.create(**ASK, extra_headers={"X-BitExact-Run-Id": OTHER})
        client.chat.completions.create(**ASK)

    assert observers(collector) == [("other", "outside"), *[("r", "agent_process")] * 2]
    assert collector.only("refused")["meta"]["cause"] == "run_context_lost"


def test_a_stream_read_on_after_the_run_is_the_proxys_alone(collector, model):
    reply, rest = model.reply_to("/chat/completions", {"stream": True}), threading.Event()
    reply.chunks.insert(1, rest)
    model.script.append(reply)
    with proxy_on_a_thread(model.url) as proxy:
        with bitexact.run("r") as run:
            client = openai.OpenAI(base_url=f"{proxy}/v1", default_headers=run.headers, **CLIENT)
            stream = bitexact.wrap_openai(client).chat.completions.create(**ASK, stream=True)
            next(stream)
        rest.set()
        list(stream)

    assert collector.only("http_call")["fields"]["response"].encode() == model.requests[0].answer
    assert collector.gaps() == []
