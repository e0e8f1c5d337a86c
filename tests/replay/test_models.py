"""Model calls in a replay, through the relay and through wrapped clients."""

import asyncio
import json
import threading

import anthropic
import httpx
import openai
import pytest

import bitexact
from bitexact_cli.replay.player import Terms
from bitexact_cli.replay.report import describe
from tests.support.model_server import Reply

PROMPT = "You decide small loans for a retail bank, and you always look up the credit score first."


@pytest.fixture(params=["base_url", "wrapped"])
def connect(request, model, monkeypatch):
    monkeypatch.setenv("BITEXACT_UPSTREAM", model.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-fake-0123456789")

    def client_in(run, kind=openai.OpenAI, **options):
        if request.param == "base_url":
            return kind(base_url=f"{run.base_url}/v1", **options)
        return bitexact.wrap_openai(kind(base_url=f"{model.url}/v1", **options))

    return client_in


def ask(client, text="May they borrow?", prompt=PROMPT, **options):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    return client.chat.completions.create(**{"model": "gpt-4o", "messages": messages, **options})


@pytest.mark.parametrize(
    "reply",
    [
        Reply([b'{ "spaced" :\n"\\u00e9 \xc3\xa9" }  ']),
        Reply([b"\xff\x00\xfe"], content_type="audio/mpeg"),
        Reply(
            [b": hi\r\n\r\ndata: \xe2\x9c", b"\x93\n\n"], 200, "text/event-stream", streamed=True
        ),
        Reply([b'{"error":{"message":"no"}}'], status=403),
    ],
)
def test_a_body_comes_back_byte_for_byte(studio, model, connect, reply):
    def agent(run):
        create = connect(run).chat.completions.with_streaming_response.create
        try:
            with create(model="m", messages=[]) as response:
                return response.status_code, response.headers["content-type"], response.read()
        except openai.APIStatusError as error:
            return error.status_code, error.response.headers["content-type"], error.response.content

    model.script.append(reply)

    live, again = studio.twice(agent)

    assert again.result == live.result == (reply.status, reply.content_type, b"".join(reply.chunks))
    assert len(model.requests) == 1


def test_an_async_stream_and_an_anthropic_one_replay(studio, model, connect):
    async def agent(run):
        chunks = [each async for each in await ask(connect(run, openai.AsyncOpenAI), stream=True)]
        claude = bitexact.wrap_anthropic(anthropic.Anthropic(base_url=model.url))
        with claude.messages.stream(model="c", max_tokens=9, messages=[]) as stream:
            return chunks, stream.get_final_text()

    live, again = studio.twice(lambda run: asyncio.run(agent(run)))

    assert again.result == live.result
    assert (again.result[1], len(model.requests)) == (model.text, 2)


def test_retries_are_served_in_their_order(studio, model, connect):
    model.script += [Reply([b"{}"], status, headers={"retry-after-ms": 1}) for status in (500, 429)]

    live, again = studio.twice(lambda run: ask(connect(run)))

    assert (again.result, again.outcome.served) == (live.result, 3)


def test_neither_the_upstream_nor_the_key_need_be_the_same(studio, model, monkeypatch):
    def agent(key):
        return lambda run: ask(openai.OpenAI(base_url=f"{run.base_url}/v1", api_key=key)).id

    studio.record(agent("sk-live-0123456789"), upstream=f"{model.url}/gateway/team-7")

    assert studio.replay(agent("none")).causes == []


def test_one_changed_word_diverges_at_its_step_without_a_retry(studio, model, connect):
    def agent(second):
        return lambda run: [ask(connect(run), "one"), ask(connect(run), "two", second)]

    studio.record(agent(PROMPT))

    again = studio.replay(agent(PROMPT.replace("always", "never")))

    assert again.causes == [("changed_call", 2)]
    assert isinstance(again.error, openai.BadRequestError)
    assert "step 2: model call POST /chat/completions differs" in str(again.error)
    assert describe(again.outcome).splitlines()[2:] == [
        "    messages[0].content",
        '      - recorded  "… small loans for a retail bank, and you always look up the credit '
        'score first."',
        '      + replayed  "… small loans for a retail bank, and you never look up the credit '
        'score first."',
    ]
    assert len(model.requests) == 2


def test_a_volatile_member_can_be_ignored_even_if_only_one_side_has_it(studio, connect):
    studio.record(lambda run: ask(connect(run), metadata={"trace": "1"}))
    terms = Terms(ignore=["metadata.trace"])

    for options in ({"metadata": {"trace": "2"}}, {}):
        assert studio.replay(lambda run, o=options: ask(connect(run), **o), terms).causes == []
        assert studio.replay(lambda run, o=options: ask(connect(run), **o)).causes != []


@pytest.mark.parametrize("failure", ["timeout", "broken stream", "left early"])
def test_a_call_that_failed_fails_in_the_same_way(studio, model, connect, failure):
    first = model.reply_to("/chat/completions", {"stream": True}).chunks[0]
    never = threading.Event()
    model.script.append(
        Reply([b"{}"], hold=never)
        if failure == "timeout"
        else Reply(
            [first, None if failure == "broken stream" else never],
            content_type="text/event-stream",
            streamed=True,
        )
    )

    def agent(run):
        got = []
        try:
            client = connect(run, max_retries=0, timeout=0.3 if failure == "timeout" else 30)
            with ask(client, stream=True) as stream:
                for chunk in stream:
                    got.append(chunk)
                    if failure == "left early":
                        break
        except Exception as error:
            got.append(type(error))
        return got

    live, again = studio.twice(agent)
    never.set()

    assert again.result == live.result
    assert [isinstance(each, type) for each in live.result] == {
        "timeout": [True],
        "broken stream": [False, True],
        "left early": [False],
    }[failure]


def test_a_model_call_inside_a_tool_is_served_with_the_tool(studio, model, connect):
    @bitexact.record_tool(name="sub_agent")
    def sub_agent(client=None):
        return ask(clients[-1], "inner").choices[0].message.content

    clients = []

    def agent(run):
        clients.append(connect(run))
        return sub_agent(), ask(clients[-1], "inner").id

    live, again = studio.twice(agent)

    assert (again.result, again.outcome.served) == (live.result, 2)
    assert studio.replay(lambda run: sub_agent()).causes == [("missing_call", 3)]


def test_identical_calls_that_overlapped_are_noted(studio, connect):
    def agent(run):
        return [ask(connect(run)), ask(connect(run))]

    assert studio.twice(agent)[1].outcome.notes == []
    studio.events[2]["meta"]["duration_us"] = 10**8

    assert "may have swapped answers" in studio.replay(agent).outcome.notes[0]


def test_an_upload_matches_whatever_its_boundary(studio, model, monkeypatch):
    monkeypatch.setenv("BITEXACT_UPSTREAM", model.url)
    model.script.append(Reply([b'{"text":"hello"}']))

    def agent(run):
        files = {"file": ("a.wav", b"\xff\x01")}
        return httpx.post(f"{run.base_url}/v1/audio/transcriptions", files=files).json()

    assert studio.twice(agent)[1].result == {"text": "hello"}


def test_a_pack_cannot_add_a_header(studio, connect):
    def agent(run):
        return connect(run).chat.completions.with_raw_response.create(model="m", messages=[])

    studio.record(agent)
    studio.events[1]["meta"]["content_type"] = "application/json\r\nSet-Cookie: a=b"

    assert "set-cookie" not in studio.replay(agent).result.headers


def test_a_live_model_answers_while_tools_are_served(studio, model, connect):
    ran = []

    @bitexact.record_tool
    def pay(amount):
        ran.append(amount)

    def agent(amount):
        def decide(run):
            client = connect(run)
            client.embeddings.create(model="embedder", input="x")
            ask(client)
            try:
                pay(amount)
            finally:
                ask(client, "and then?")

        return decide

    studio.record(agent(5))
    model.requests.clear()

    same = studio.replay(agent(5), Terms(live_model="gpt-9"))
    other = studio.replay(agent(6), Terms(live_model="gpt-9"))

    assert (same.causes, other.causes, ran) == ([], [("changed_call", 3)], [5])
    assert [json.loads(request.body)["model"] for request in model.requests] == ["gpt-9"] * 3
