"""The callback handler, against LangChain and LangGraph themselves."""

import asyncio
import copy
import json
import threading
import uuid

import langsmith
import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException, tool
from langchain_openai import OpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.types import Command, interrupt

import bitexact
from bitexact import _underway
from bitexact._langchain import mapping
from bitexact.adapters import record_tools
from tests.integrations.langchain_agents import QUESTION, ask, calling, chat, entries, wrapped_chat
from tests.sdk.fake_collector import wait_until
from tests.support.model_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    LoopbackServer,
    QuietHandler,
    Reply,
)

both_ways = pytest.mark.parametrize("awaited", [False, True], ids=["sync", "async"])


@tool
def lookup(claim: str) -> str:
    """Look a claim up."""
    return f"claim {claim} is covered"


@tool
def pay(amount: int) -> str:
    """Pay, if somebody agrees."""
    return f"paid {amount}: {interrupt({'pay': amount})}"


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query):
        if not query:
            raise LookupError("no query")
        return [Document("Floods are covered.", id="7", metadata={"page": 3})]


@pytest.fixture(autouse=True)
def claim_881(model):
    model.tool_arguments = {"claim": "881"}


def handled(**options):
    return {"callbacks": [bitexact.langchain_handler(**options)]}


def on_a_bare_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


@both_ways
@pytest.mark.parametrize("api", [{}, {"use_responses_api": True}], ids=["chat", "responses"])
def test_an_agents_calls_are_asserted_entries(collector, model, awaited, api):
    with bitexact.run("r"):
        ask(chat(model.url, **api), [lookup], bitexact.langchain_handler(), awaited=awaited)
    _, first, call, second, _ = collector.events()
    for event in (first, call, second):
        assert (event["prov"], event["via"]) == ("asserted", "langchain")
        assert event["reported_by"] == "langchain"
    assert call["fields"] == {"args": {"claim": "881"}, "result": "claim 881 is covered"}
    assert call["meta"].items() >= {"tool": "lookup", "tool_call_id": "call_1"}.items()
    counts = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    named = {"provider": "openai", "model": "gpt-4o", "status": "ok"}
    assert second["meta"].items() >= {**named, **counts}.items()
    request = second["fields"]["request"]
    assert [message["type"] for message in request["messages"]] == ["human", "ai", "tool"]
    assert request["tools"][0]["function"]["name"] == "lookup"
    assert first["fields"]["response"]["generations"][0]["tool_calls"][0]["name"] == "lookup"
    assert model.text in json.dumps(second["fields"]["response"], ensure_ascii=False)


@both_ways
@pytest.mark.parametrize("with_handler", [False, True], ids=["alone", "handler"])
@pytest.mark.parametrize("with_record_tools", [False, True], ids=["tools", "record_tools"])
@pytest.mark.parametrize("client", ["direct", "base_url", "wrapped"])
def test_each_call_is_recorded_once_by_the_strongest_source(
    collector, model, client, with_record_tools, with_handler, awaited
):
    with bitexact.run("r", upstream=model.url) as run:
        for _ in range(2):
            model.script.append(calling(*[("lookup", {"claim": claim}) for claim in "778"]))
            build = wrapped_chat if client == "wrapped" else chat
            llm = build(run.base_url if client == "base_url" else model.url)
            tools = record_tools([lookup]) if with_record_tools else [lookup]
            handlers = [bitexact.langchain_handler()] if with_handler else []
            assert ask(llm, tools, *handlers, awaited=awaited)[-1] == model.text
    asserted = [("model", "asserted")] if with_handler else []
    each_model_call = asserted if client == "direct" else [("http_call", "observed")]
    assert entries(collector, "model", "http_call") == each_model_call * 4
    asserted = [("tool_call", "asserted")] if with_handler else []
    each_tool_call = [("tool_call", "observed")] if with_record_tools else asserted
    assert entries(collector, "tool_call") == each_tool_call * 6
    claims = sorted(call["fields"]["args"]["claim"] for call in collector.events("tool_call"))
    assert claims == (list("777788") if each_tool_call else [])
    assert collector.gaps() == []


@pytest.mark.parametrize("slow", ["pointed", "direct"])
def test_a_client_that_is_not_pointed_at_the_run_keeps_its_entry(collector, model, slow):
    held = model.reply_to("/chat/completions", {})
    held.hold = threading.Event()
    model.script.append(held)
    with bitexact.run("r", upstream=model.url) as run:
        clients = {"pointed": chat(run.base_url), "direct": chat(model.url)}
        (fast,) = clients.keys() - {slow}
        call = bitexact.propagate(lambda name: clients[name].invoke(name, handled()))
        thread = threading.Thread(target=call, args=(slow,))
        thread.start()
        wait_until(lambda: model.requests)
        call(fast)
        held.hold.set()
        thread.join()
    assert collector.only("model")["fields"]["request"]["messages"][0]["content"] == "direct"
    assert "pointed" in collector.only("http_call")["fields"]["request"]


@pytest.mark.parametrize("api", [{}, {"use_responses_api": True}], ids=["chat", "responses"])
def test_a_stream_is_not_taken_for_one_that_was_observed_meanwhile(collector, model, api):
    reply = model.reply_to("/responses" if api else "/chat/completions", {"stream": True})
    reply.chunks = [chunk.replace(b'1"', b'2"') for chunk in reply.chunks]
    model.script.append(reply)
    with bitexact.run("r", upstream=model.url) as run:
        direct = chat(model.url, **api).stream("direct", handled())
        next(direct)
        chat(run.base_url, **api).invoke("pointed, and with no handler")
        list(direct)
    assert entries(collector, "model", "http_call") == [
        ("http_call", "observed"),
        ("model", "asserted"),
    ]


@pytest.mark.parametrize(
    ("capture_llm", "kept"), [("auto", 1), (True, 2), ("always", 2), (False, 0), ("never", 0)]
)
def test_capture_llm_chooses_the_model_reports(collector, model, capture_llm, kept):
    with bitexact.run("r", upstream=model.url) as run:
        for url in (run.base_url, model.url):
            chat(url).invoke("hello", handled(capture_llm=capture_llm))
    assert len(collector.events("model")) == kept


@pytest.mark.parametrize("bad", [{"capture_llm": "yes"}, {"langsmith_project": 7}, {"run": "r"}])
def test_a_bad_argument_is_a_gap_and_the_handler_still_records(collector, bad):
    with bitexact.run("r"):
        lookup.invoke({"claim": "1"}, handled(**bad))
    assert collector.only("gap")["meta"]["field"] in bad
    assert collector.only("tool_call")


@both_ways
@pytest.mark.parametrize("api", [{}, {"use_responses_api": True}], ids=["chat", "responses"])
def test_a_stream_is_one_entry(collector, model, awaited, api):
    async def read(llm):
        return [chunk async for chunk in llm.astream("hello", handled())]

    with bitexact.run("r", upstream=model.url) as run:
        for url in (model.url, run.base_url):
            llm = chat(url, stream_usage=True, **api)
            asyncio.run(read(llm)) if awaited else list(llm.stream("hello", handled()))
    assert collector.kinds() == ["run_meta", "model", "http_call", "run_end"]
    event = collector.only("model")
    assert model.text in json.dumps(event["fields"]["response"], ensure_ascii=False)
    assert event["meta"]["output_tokens"] == OUTPUT_TOKENS


def test_an_abandoned_stream_is_recorded_as_far_as_it_got(collector, model):
    with bitexact.run("r"):
        stream = chat(model.url).stream("hello", handled())
        first = next(stream).content
        stream.close()
    event = collector.only("model")
    assert (event["meta"]["status"], event["fields"]["error"]["type"]) == ("error", "GeneratorExit")
    assert event["fields"]["response"]["generations"][0]["content"] == first


@pytest.mark.parametrize("is_observed", [False, True])
def test_a_call_that_outlasts_its_run_is_observed_or_declared(collector, model, is_observed):
    with bitexact.run("r", upstream=model.url) as run:
        stream = chat(run.base_url if is_observed else model.url).stream("hello", handled())
        next(stream)
    stream.close()
    gaps = [gap for gap in collector.gaps() if gap[1].startswith("langchain")]
    assert gaps == ([] if is_observed else [("run_ended", "langchain:model")])


def test_a_completion_model_is_recorded(collector, model):
    usage = {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4}
    choices = [{"index": 0, "text": "Paris", "finish_reason": "stop"}]
    reply = Reply([json.dumps({"id": "cmpl-1", "choices": choices, "usage": usage}).encode()])
    model.script.extend([reply, reply])
    with bitexact.run("r", upstream=model.url) as run:
        for url in (model.url, run.base_url):
            llm = OpenAI(model="instruct", base_url=f"{url}/v1", api_key="test")
            assert llm.invoke("The capital of France is", handled()) == "Paris"
    event = collector.only("model")
    assert event["fields"]["request"]["prompts"] == ["The capital of France is"]
    assert event["fields"]["response"]["generations"][0]["text"] == "Paris"
    assert event["meta"].items() >= {"model": "instruct", "input_tokens": 3}.items()


def test_a_failed_model_call_is_recorded_once_whatever_the_retries(collector, model):
    retry_at_once = {"retry-after-ms": "1"}
    model.script.extend([Reply([b'{"error":"down"}'], status=500, headers=retry_at_once)] * 4)
    with bitexact.run("r", upstream=model.url) as run:
        for url in (model.url, run.base_url):
            with pytest.raises(openai.InternalServerError) as raised:
                chat(url, max_retries=1).invoke("hello", handled())
    assert collector.kinds() == ["run_meta", "model", "http_call", "http_call", "run_end"]
    event = collector.only("model")
    assert event["fields"]["error"]["type"] == raised.type.__name__
    assert event["meta"]["status"] == "error"
    assert "response" not in event["fields"]


def test_no_header_of_a_model_call_is_recorded(collector, model):
    reply = model.reply_to("/chat/completions", {})
    reply.headers["Set-Cookie"] = "session=hush"
    model.script.append(reply)
    with bitexact.run("r"):
        llm = chat(model.url, include_response_headers=True)
        answer = llm.invoke("hello", handled(), extra_headers={"X-Key": "hush"})
        llm.invoke([answer, "again"], handled())
    assert "hush" in str(answer.response_metadata)
    assert len(collector.events("model")) == 2
    assert "hush" not in json.dumps(collector.events())


@pytest.mark.parametrize(("is_handled", "kind"), [(False, "ToolException"), (True, "ToolError")])
def test_a_failed_tool_is_an_error(collector, is_handled, kind):
    def refuse(claim: str):
        """Refuse."""
        raise ToolException("no such claim")

    refusing = StructuredTool.from_function(refuse, handle_tool_error=is_handled)
    call = {"type": "tool_call", "id": "c", "name": "refuse", "args": {"claim": "1"}}
    with bitexact.run("r"):
        (outcome,) = refusing.batch([call], handled(), return_exceptions=True)
    assert isinstance(outcome, ToolException) is not is_handled
    event = collector.only("tool_call")
    assert event["meta"]["status"] == "error"
    assert event["fields"]["error"] == {"type": kind, "message": "no such claim"}


def test_arguments_are_recorded_as_they_were_at_the_call(collector):
    @tool
    def drain(batch: dict) -> str:
        """Use the items up."""
        return batch["items"].pop()

    with bitexact.run("r"):
        drain.invoke({"batch": {"items": ["a"]}}, handled())
    assert collector.only("tool_call")["fields"]["args"] == {"batch": {"items": ["a"]}}


def test_a_retrieval_is_context(collector):
    with bitexact.run("r"):
        asyncio.run(Policies().ainvoke("flood", handled()))
        with pytest.raises(LookupError):
            Policies().invoke("", handled())
    found, failed = collector.events("context")
    assert found["meta"].items() >= {"name": "retrieval", "retriever": "Policies"}.items()
    document = {"id": "7", "page_content": "Floods are covered.", "metadata": {"page": 3}}
    assert found["fields"]["value"] == {"query": "flood", "documents": [document]}
    assert failed["fields"]["value"]["error"] == {"type": "LookupError", "message": "no query"}


def test_entries_say_where_they_lie_in_the_trajectory(collector, model):
    @tool
    def consult(claim: str) -> str:
        """Ask another model."""
        return chat(model.url).invoke(claim).content

    root = uuid.uuid4()
    with bitexact.run("r"):
        create_agent(chat(model.url), [consult]).invoke(QUESTION, {**handled(), "run_id": root})
    first, inner, call, last = metas = [event["meta"] for event in collector.events()[1:-1]]
    assert {meta["langchain_trace_id"] for meta in metas} == {str(root)}
    assert len({meta["langchain_run_id"] for meta in metas}) == 4
    assert inner["langchain_parent_run_id"] == call["langchain_run_id"]
    assert [m.get("langchain_tool_run_id") for m in metas] == [
        None,
        call["langchain_run_id"],
        None,
        None,
    ]
    assert [meta["langgraph_node"] for meta in (first, call, last)] == ["model", "tools", "model"]


@pytest.mark.parametrize(("given", "project"), [(None, "from-env"), ("claims", "claims")])
def test_the_langsmith_link_is_kept_even_if_every_call_is_observed(
    collector, model, monkeypatch, given, project
):
    monkeypatch.setenv("LANGSMITH_PROJECT", "from-env")
    root = uuid.uuid4()
    with bitexact.run("r", upstream=model.url) as run:
        agent = create_agent(chat(run.base_url), record_tools([lookup]))
        agent.invoke(QUESTION, {**handled(langsmith_project=given), "run_id": root})
    link = collector.only("context")
    assert link["meta"].items() >= {"name": "langsmith", "langsmith_project": project}.items()
    assert link["fields"]["value"] == {
        "project": project,
        "trace_id": str(root),
        "run_id": str(root),
    }


def test_the_link_names_the_trace_that_langsmith_began_above_the_chain(collector):
    uploads = []

    class FakeLangSmith(QuietHandler):
        def do_POST(self):
            uploads.append(self.read_body())
            self.send_response(202)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_PATCH = do_POST

    with LoopbackServer(FakeLangSmith) as server:
        client = langsmith.Client(server.url, api_key="test", auto_batch_tracing=False, info={})
        with (
            bitexact.run("r"),
            langsmith.tracing_context(enabled=True, client=client),
            langsmith.trace("outer") as outer,
            langsmith.trace("inner"),
        ):
            lookup.invoke({"claim": "1"}, handled(langsmith_project="claims"))
    meta = collector.only("tool_call")["meta"]
    assert meta["langchain_trace_id"] == str(outer.trace_id)
    assert any(meta["langchain_run_id"].encode() in upload for upload in uploads)


@both_ways
@pytest.mark.parametrize("sources", ["handler", "record_tools", "both"])
def test_an_interrupted_tool_is_a_pause_and_then_one_call(collector, model, sources, awaited):
    model.tool_arguments = {"amount": 5}
    with bitexact.run("r"):
        tools = [pay] if sources == "handler" else record_tools([pay])
        agent = create_agent(chat(model.url), tools, checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        config.update({} if sources == "record_tools" else handled())
        for step in (QUESTION, Command(resume="agreed")):
            assert collector.events("tool_call") == []
            asyncio.run(agent.ainvoke(step, config)) if awaited else agent.invoke(step, config)
    paused = collector.only("context")
    assert paused["meta"].items() >= {"name": "interrupt", "tool": "pay"}.items()
    assert paused["fields"]["args"] == {"amount": 5}
    assert [asked["value"] for asked in paused["fields"]["value"]] == [{"pay": 5}]
    assert collector.only("tool_call")["fields"]["result"] == "paid 5: agreed"


def test_a_call_that_a_reviewer_rejects_never_ran(collector, model):
    review = HumanInTheLoopMiddleware({"lookup": True})
    with bitexact.run("r"):
        agent = create_agent(
            chat(model.url), [lookup], middleware=[review], checkpointer=InMemorySaver()
        )
        config = {"configurable": {"thread_id": "t"}, **handled()}
        agent.invoke(QUESTION, config)
        agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    assert collector.kinds() == ["run_meta", "model", "context", "model", "run_end"]
    (asked,) = collector.only("context")["fields"]["value"]
    assert asked["value"]["action_requests"][0]["args"] == {"claim": "881"}


@pytest.mark.parametrize("wrap", [list, record_tools])
def test_a_command_for_the_parent_graph_is_a_result(collector, wrap):
    @tool
    def escalate() -> str:
        """Hand over."""
        raise ParentCommand(Command(goto="supervisor"))

    with bitexact.run("r"), pytest.raises(ParentCommand):
        wrap([escalate])[0].invoke({}, handled())
    event = collector.only("tool_call")
    assert (event["meta"]["status"], event["fields"]["result"]["goto"]) == ("ok", "supervisor")


def test_two_handlers_on_one_call_make_one_entry(collector, model):
    with bitexact.run("r", upstream=model.url) as run:
        for url in (model.url, run.base_url):
            chat(url, **handled()).invoke("hello", handled())
    assert collector.kinds() == ["run_meta", "model", "http_call", "run_end"]


def test_a_run_id_that_is_used_again_is_another_call(collector):
    with bitexact.run("r"):
        config = {**handled(), "run_id": uuid.uuid4()}
        for _ in range(2):
            lookup.invoke({"claim": "1"}, dict(config))
    assert len(collector.events("tool_call")) == 2


def test_a_handler_made_outside_a_run_follows_each_event(collector):
    config = copy.deepcopy(handled())
    lookup.invoke({"claim": "0"}, config)
    for name in ("one", "two"):
        with bitexact.run(name):
            lookup.invoke({"claim": name}, config)
    assert [event["run"] for event in collector.events("tool_call")] == ["one", "two"]
    assert collector.gaps() == []


def test_an_event_that_carries_no_run_is_declared(collector, model):
    config = handled()
    with bitexact.run("r"):
        on_a_bare_thread(lambda: lookup.invoke({"claim": "1"}, config))
        on_a_bare_thread(lambda: chat(model.url).invoke("hello", config))
    lost = [("run_context_lost", f"langchain:{kind}") for kind in ("tool_call", "model")]
    assert collector.gaps() == lost


def test_a_handler_made_in_a_run_or_given_one_keeps_it(collector):
    run = bitexact.run("r")
    given = handled(run=run)
    with run:
        for config in (given, handled()):
            on_a_bare_thread(lambda config=config: lookup.invoke({"claim": "1"}, config))
    assert collector.kinds() == ["run_meta", "tool_call", "tool_call", "run_end"]


def test_calls_that_never_end_take_bounded_memory_and_are_declared(collector, monkeypatch):
    monkeypatch.setattr(_underway, "_MAX_UNDERWAY", 16)
    with bitexact.run("r"):
        handler = bitexact.langchain_handler()
        for _ in range(20):
            handler.on_tool_start({"name": "stuck"}, "", run_id=uuid.uuid4())
    assert [cause for cause, _ in collector.gaps()] == ["overflow"] * 4 + ["run_ended"] * 16


def test_a_finished_trajectory_leaves_nothing_in_the_handler(collector, model):
    with bitexact.run("r"):
        handler = bitexact.langchain_handler()
        ask(chat(model.url), [lookup], handler)
        with pytest.raises(ZeroDivisionError):
            RunnableLambda(lambda n: 1 / n).invoke(0, {"callbacks": [handler]})
    assert handler._underway._calls == {}


BREAKABLE = pytest.mark.parametrize(
    ("part", "callback"),
    [
        ("chat_request", "on_chat_model_start"),
        ("model", "on_llm_end"),
        ("tool_result", "on_tool_end"),
    ],
)


@both_ways
@BREAKABLE
def test_a_failure_of_ours_is_a_gap(collector, model, monkeypatch, part, callback, awaited):
    collector.expects_own_failures = True
    expected = ask(chat(model.url), [lookup])
    monkeypatch.setattr(mapping, part, lambda *_: 1 / 0)
    with bitexact.run("r"):
        handler = bitexact.langchain_handler()
        assert ask(chat(model.url), [lookup], handler, awaited=awaited) == expected
    assert set(collector.gaps()) == {("unclassified", f"langchain:{callback}")}


@both_ways
@BREAKABLE
def test_strict_mode_raises_into_the_agents_call(
    collector, model, monkeypatch, strict, part, callback, awaited
):
    collector.expects_own_failures = True
    monkeypatch.setattr(mapping, part, lambda *_: 1 / 0)
    with bitexact.run("r"), pytest.raises(bitexact.CaptureGap, match=f"langchain:{callback}"):
        ask(chat(model.url), [lookup], bitexact.langchain_handler(), awaited=awaited)
