"""OpenAI Agents, replayed."""

import asyncio
import json

import agents
import httpx2
import openai
import pytest
from agents import Agent, ModelSettings, RunConfig, Runner, function_tool, tracing
from agents.tracing.provider import DefaultTraceProvider

import bitexact
from bitexact import openai_agents

MODELS = [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel]


@pytest.fixture(autouse=True)
def provider(model):
    """A provider of the test's own, which has no exporter."""
    model.tool_arguments = {"invoice": "4417"}
    tracing.set_trace_provider(DefaultTraceProvider())
    openai_agents.processor()
    yield
    tracing.set_trace_provider(DefaultTraceProvider())


@pytest.fixture
def sent():
    return []


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(model, sent, paid):
    """The SDK makes up a cache key only for OpenAI's own address. The transport opens no socket."""

    def answer(request):
        sent.append(json.loads(request.content))
        body = b"".join(model.reply_to(request.url.path, sent[-1]).chunks)
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)

    @bitexact.record_tool
    def pay(invoice: str) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        if invoice == "0":
            raise ValueError("no such invoice")
        return "paid"

    def build(kind=MODELS[0], *, needs_approval=False, **options):
        mock = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
        client = openai.AsyncOpenAI(
            base_url="https://api.openai.com/v1", api_key="test", http_client=mock
        )
        tools = [function_tool(pay, needs_approval=needs_approval)]
        llm = kind("gpt-4o", bitexact.wrap_openai(client))
        return Agent("clerk", model=llm, tools=tools, **options)

    return build


def ask(agent, task="Pay invoice 4417", **config):
    return asyncio.run(Runner.run(agent, task, run_config=RunConfig(**config)))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_cache_key_that_the_sdk_makes_up_does_not_count(
    studio, model, clerk, sent, paid, kind, is_grouped
):
    def agent(run):
        return ask(clerk(kind), group_id=run.ref if is_grouped else None).final_output

    studio.record(agent)
    _, again = studio.twice(agent)

    assert len({body["prompt_cache_key"] for body in sent}) == 2
    assert (again.result, len(sent), len(paid)) == (model.text, 4, 2)


def test_the_agents_own_cache_key_counts(studio, clerk):
    def agent(key):
        settings = ModelSettings(extra_args={"prompt_cache_key": key})
        return lambda run: ask(clerk(model_settings=settings))

    studio.record(agent("tenant-7"))

    (change,) = studio.replay(agent("tenant-8")).findings[0].changes

    assert change.place == "prompt_cache_key"


def test_a_tools_error_reaches_the_model_in_the_same_words(studio, model, clerk, paid):
    model.tool_arguments = {"invoice": "0"}

    _, again = studio.twice(lambda run: ask(clerk()).final_output)

    assert (again.result, paid) == (model.text, ["0"])


def test_a_held_call_is_held_again_and_served_only_if_approved(studio, model, clerk, paid):
    def deciding(decide):
        def agent(run):
            held = clerk(needs_approval=True)
            result = ask(held)
            state, (item,) = result.to_state(), result.interruptions
            decide(state, item, actor="ops:7")
            return ask(held, state).final_output

        return agent

    _, again = studio.twice(deciding(openai_agents.approve))
    rejected = studio.replay(deciding(openai_agents.reject))

    assert (again.result, again.outcome.served, again.outcome.notes) == (model.text, 3, [])
    found = [(finding.cause, finding.step.kind) for finding in rejected.findings]
    assert found == [("changed_call", "http_call"), ("missing_call", "tool_call")]
    assert paid == ["4417"]
