"""Spans from real instrumentations, alone and beside the paths that observe the same calls.

These libraries use the process's one global tracer provider, so each gets a process of its own.
"""

import json
import textwrap
from collections import Counter, defaultdict

import pytest

from tests.support.deployment import Deployment, bitexact
from tests.support.model_server import Reply
from tests.support.spans import as_protobuf, calls_in, spans_of

pytestmark = pytest.mark.slow

TRACED = """
import asyncio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider()
provider.add_span_processor(bitexact.otel_span_processor())
trace.set_tracer_provider(provider)
UPSTREAM = os.environ["BITEXACT_UPSTREAM"]

async def lookup(applicant: str) -> int:
    "Look up a score."
    await asyncio.sleep(0)
    return 712

async def three_times(ask):
    await asyncio.gather(ask(), ask())
    await ask()

def both_ways(ask):
    with bitexact.run("reported"):
        asyncio.run(three_times(lambda: ask(UPSTREAM, lookup)))
    with bitexact.run("observed") as run:
        asyncio.run(three_times(lambda: ask(run.base_url, bitexact.record_tool(lookup))))
"""

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("scores", log_level="CRITICAL")

@server.tool(name="lookup")
async def served(applicant: str) -> int:
    if applicant == "nobody":
        raise ValueError("unknown")
    return 712
"""

REPORTED = {("model", "asserted"): 6, ("tool_call", "asserted"): 3}
OBSERVED = {("http_call", "observed"): 6, ("tool_call", "observed"): 3}


@pytest.fixture
def traced(agent, collector, model, monkeypatch, strict):
    """Run a program, and return the entries of each of its runs."""
    model.tool_arguments = {"applicant": "ada"}
    monkeypatch.setenv("BITEXACT_UPSTREAM", model.url)
    monkeypatch.delenv("ANTHROPIC_OPEN_TELEMETRY")

    def run_program(*parts):
        agent(TRACED + "".join(map(textwrap.dedent, parts)) + "assert bitexact.flush(30) == 0\n")
        runs = defaultdict(list)
        for event in collector.events():
            if event["kind"] not in ("run_meta", "run_end"):
                runs[event["run"]].append(event)
        return runs

    return run_program


def tally(entries):
    return Counter((entry["kind"], entry["prov"]) for entry in entries)


def first(entries, kind):
    return next(entry for entry in entries if entry["kind"] == kind)


def test_pydantic_ai_and_the_anthropic_client_inside_it(traced):
    runs = traced("""
        from anthropic import AsyncAnthropic
        from opentelemetry.sdk.trace import SpanProcessor
        from pydantic_ai import Agent
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        ended = []
        class Witness(SpanProcessor):
            def on_end(self, span):
                ended.append(span.name)
        provider.add_span_processor(Witness())
        Agent.instrument_all()

        async def ask(base_url, tool):
            client = AsyncAnthropic(base_url=base_url, api_key="test", timeout=60)
            model = AnthropicModel("claude", provider=AnthropicProvider(anthropic_client=client))
            async with client:
                await Agent(model, tools=[tool]).run("May Ada borrow?")

        both_ways(ask)
        assert sum(name.startswith(("chat", "anthropic.")) for name in ended) == 24, ended
    """)

    assert (tally(runs["reported"]), tally(runs["observed"])) == (REPORTED, OBSERVED)
    assert Counter(calls_in(runs["reported"])) == {(11, 7): 6, "lookup": 3}
    assert "May Ada borrow?" in json.dumps(first(runs["reported"], "model")["fields"]["request"])
    ran = first(runs["reported"], "tool_call")
    assert ran["fields"] == {"args": {"applicant": "ada"}, "result": "712"}


def test_the_anthropic_client_plain_streamed_and_failing(traced, model):
    model.script.extend([Reply([b'{"error":{"message":"no"}}'], status=400)] * 2)
    runs = traced("""
        import anthropic

        plain = anthropic.Anthropic(base_url=UPSTREAM, api_key="test")
        asked = {"model": "claude-test", "max_tokens": 9, "messages": []}
        ways = {"reported": lambda client: client, "observed": bitexact.wrap_anthropic}
        for name, wrap in ways.items():
            with bitexact.run(f"{name}-failure"):
                try:
                    wrap(plain).messages.create(**asked)
                except anthropic.BadRequestError:
                    pass
        for name, wrap in ways.items():
            with bitexact.run(name):
                wrap(plain).messages.create(**asked)
                with wrap(plain).messages.stream(**asked) as stream:
                    stream.get_final_message()
                plain.messages.create(**asked)
    """)

    assert calls_in(runs["reported"]) == calls_in(runs["observed"]) == [(11, 7)] * 3
    assert [entry["kind"] for entry in runs["observed"]] == ["http_call", "http_call", "model"]
    (reported,), (observed,) = runs["reported-failure"], runs["observed-failure"]
    assert (reported["meta"]["status"], observed["prov"]) == ("error", "observed")


def test_google_adk_with_two_tools_in_one_turn_and_beside_its_plugin(traced, model, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "test")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    asking = json.loads(
        model.reply_to(":generateContent", {"tools": [{"name": "lookup"}]}).chunks[0]
    )
    asking["candidates"][0]["content"]["parts"] *= 2
    model.script.append(Reply([json.dumps(asking).encode()]))
    runs = traced("""
        from google.adk.agents import LlmAgent
        from google.adk.apps import App
        from google.adk.models import Gemini
        from google.adk.runners import InMemoryRunner

        async def ask(base_url, tool, plugins=()):
            model = Gemini(model="gemini-2.5-flash", base_url=base_url)
            agent = LlmAgent(name="clerk", model=model, tools=[tool])
            app = App(name="loans", root_agent=agent, plugins=list(plugins))
            await InMemoryRunner(app=app).run_debug("May Ada borrow?", quiet=True)

        with bitexact.run("two"):
            asyncio.run(ask(UPSTREAM, lookup))
        with bitexact.run("with-plugin"):
            asyncio.run(ask(UPSTREAM, lookup, [bitexact.adk.plugin()]))
        both_ways(ask)
    """)

    assert Counter(calls_in(runs["two"])) == {(11, 7): 2, "lookup": 2}
    assert (tally(runs["reported"]), tally(runs["observed"])) == (REPORTED, OBSERVED)
    assert first(runs["reported"], "tool_call")["fields"]["args"] == {"applicant": "ada"}
    reporters = [e["reported_by"] for e in runs["with-plugin"] if e["kind"] == "tool_call"]
    assert (len(reporters), reporters.count("otel")) == (2, 1)


def test_autogen_which_reports_tools_and_no_model_call(traced):
    runs = traced("""
        from autogen_agentchat.agents import AssistantAgent
        from autogen_ext.models.openai import OpenAIChatCompletionClient

        async def ask(base_url, tool):
            url = f"{base_url}/v1"
            client = OpenAIChatCompletionClient(model="gpt-4o", base_url=url, api_key="test")
            agent = AssistantAgent("clerk", client, tools=[tool], reflect_on_tool_use=True)
            await agent.run(task="May Ada borrow?")
            await client.close()

        both_ways(ask)
    """)

    assert tally(runs["reported"]) == {("tool_call", "asserted"): 3}
    assert tally(runs["observed"]) == OBSERVED


def test_an_mcp_client_and_server_alone_wrapped_and_through_the_proxy(traced, tmp_path):
    (tmp_path / "server.py").write_text(SERVER + "server.run()\n")
    runs = traced(
        SERVER,
        """
        from pathlib import Path
        from mcp import Client, StdioServerParameters

        async def use(target, wrap=lambda client: client):
            async with Client(target) as client:
                await three_times(lambda: wrap(client).call_tool("lookup", {"applicant": "ada"}))
                await wrap(client).call_tool("lookup", {"applicant": "nobody"})

        command = [sys.executable, str(Path(__file__).with_name("server.py"))]
        with bitexact.run("together"):
            asyncio.run(use(server))
        with bitexact.run("wrapped"):
            asyncio.run(use(server, bitexact.mcp.wrap_session))
        with bitexact.run("client"):
            asyncio.run(use(StdioServerParameters(command=command[0], args=command[1:])))
        with bitexact.run("proxied"):
            proxy = StdioServerParameters(
                command=str(Path(sys.executable).with_name("bitexact")),
                args=["mcp-proxy", "--", *command],
                env={**os.environ, **bitexact.mcp.proxy_env()},
            )
            asyncio.run(use(proxy))
        """,
    )

    for name in ("together", "client", "wrapped", "proxied"):
        prov = "asserted" if name in ("together", "client") else "observed"
        seen = [(e["prov"], e["meta"].get("tool"), e["meta"].get("status")) for e in runs[name]]
        assert seen == [(prov, "lookup", "ok")] * 3 + [(prov, "lookup", "error")], name
    failed = runs["client"][-1]
    assert (failed["fields"]["error"]["type"], failed["meta"]["mcp"]["method"]) == (
        "tool_error",
        "tools/call",
    )


def test_the_otlp_exporter_feeds_a_deployment_and_the_command_exports_the_run(
    agent, backends, model, monkeypatch, tmp_path
):
    model.tool_arguments = {"applicant": "ada"}
    with Deployment(backends, seal_wait_s=0.3) as deployment:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", deployment.url("collector"))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        trace_id = agent("""
            from opentelemetry import trace
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
            from pydantic_ai import Agent

            provider = TracerProvider()
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(provider)
            Agent.instrument_all()

            def lookup(applicant: str) -> int:
                return 712

            with trace.get_tracer("app").start_as_current_span("GET /health"):
                pass
            with trace.get_tracer("app").start_as_current_span("POST /loans") as root:
                Agent("openai-chat:gpt-4o", tools=[lookup]).run_sync("May Ada borrow?")
            print(f"{root.context.trace_id:032x}", end="")
        """)
        run, file = f"otel-{trace_id}", tmp_path / "spans.json"
        deployment.sealed(run)
        pin, cli = ("--expect-recorder-key", deployment.key), deployment.cli

        assert len(deployment.api.get("/api/runs").json()["runs"]) == 1
        assert calls_in(deployment.entries(run)) == [(11, 7), "lookup", (11, 7)]
        cli("verify", run, "--require-sealed", *pin)
        refused = cli(
            "otel-export", run, "-o", file, "--expect-recorder-key", "0" * 63 + "3", expect=2
        )
        assert ("not a pinned key" in refused.stderr, file.exists()) == (True, False)
        cli("otel-export", run, "-o", file, *pin)
        assert cli("otel-export", run, *pin).stdout == file.read_text()

    document = json.loads(file.read_text())
    assert len(as_protobuf(document).resource_spans[0].scope_spans[0].spans) == 4
    assert spans_of(document)[1]["name"] == "execute_tool lookup"


def test_the_command_needs_nothing_running_and_says_that_a_run_has_gaps(agent):
    agent("""
        with bitexact.run("loan-42") as run:
            tool(1)
            bitexact.record_otel_spans(run, "not spans")
    """)
    done = bitexact("otel-export", "loan-42")

    names = [span["name"] for span in spans_of(json.loads(done.stdout))]
    assert names == ["execute_tool tool", "gap invalid_argument", "invoke_agent loan-42"]
    assert "declares 1 gap" in done.stderr
    bitexact("otel-export", "nobody", expect=64)
