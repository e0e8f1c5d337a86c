"""What each capture path promises, and which cases hold it to that. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from bench.agents.capture import CapturePath

Subject = Literal["model", "tool", "verdict"]
Mode = Literal["whole", "broken", "strict"]


@dataclass(frozen=True)
class Promise:
    """The calls that a path observes and those that it reports."""

    observes: tuple[Subject, ...] = ()
    reports: tuple[Subject, ...] = ()
    # Whether the agent's own process writes the entries, so that breaking it loses them.
    in_process: bool = True
    # Whether a report holds the arguments, results and messages.
    content: bool = True


_SPANS = Promise(reports=("model", "tool"))

_PROMISES: Mapping[CapturePath, Promise] = {
    "base_url": Promise(observes=("model",)),
    "serve": Promise(observes=("model",), in_process=False),
    "wrap_openai": Promise(observes=("model",)),
    "wrap_anthropic": Promise(observes=("model",)),
    "record_tool": Promise(observes=("tool",)),
    "record_tools": Promise(observes=("tool",)),
    "mcp-proxy": Promise(observes=("tool",)),  # With the run's grant, it hands its calls over.
    "wrap_session": Promise(observes=("tool",)),
    "otel_span_processor": _SPANS,
    "record_otel_spans": _SPANS,
    "otlp": Promise(reports=("model", "tool"), in_process=False),
    "langchain_handler": Promise(reports=("model", "tool")),
    "processor": Promise(reports=("model", "tool")),
    "approve": Promise(reports=("verdict",)),
    "hooks": Promise(reports=("tool",)),
    "wrap_can_use_tool": Promise(reports=("verdict",)),
    "plugin": Promise(reports=("tool",)),
    "instrument": Promise(reports=("tool",)),
    "auditant.wrap": Promise(reports=("verdict",)),
}

_COMMON: tuple[CapturePath, ...] = ("base_url", "serve", "record_tool")
_TRACED: tuple[CapturePath, ...] = ("otel_span_processor", "record_otel_spans", "otlp")


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    paths: tuple[CapturePath, ...]
    # What its framework's spans tell.
    spans: Promise = _SPANS
    # The virtual environment that it needs, if not the project's own.
    environment: str = ""

    def promise(self, path: CapturePath) -> Promise:
        promise = _PROMISES[path]
        if path in _TRACED:
            return Promise((), self.spans.reports, promise.in_process, self.spans.content)
        return promise

    def combinations(self) -> Iterator[tuple[CapturePath, ...]]:
        """No path, each path alone, and then all that the agent's process writes, together."""
        yield ()
        yield from ((path,) for path in self.paths)
        yield tuple(path for path in self.paths if self.promise(path).in_process)


# The slowest come first, so that no lane is left with a long one at the end.
AGENTS = (
    Agent("claude", "Claude Agent SDK", (*_COMMON, "hooks", "wrap_can_use_tool")),
    Agent("mcp", "MCP", ("base_url", "mcp-proxy", "wrap_session")),
    Agent("crewai", "CrewAI", (*_COMMON, *_TRACED), environment=".venv-crewai"),
    Agent("adk", "Google ADK", (*_COMMON, "plugin", *_TRACED)),
    Agent("pydantic_ai", "Pydantic AI", (*_COMMON, "wrap_openai", *_TRACED)),
    Agent("llamaindex", "LlamaIndex", (*_COMMON, "instrument")),
    Agent("langchain", "LangChain, LangGraph", (*_COMMON, "record_tools", "langchain_handler")),
    Agent("openai_agents", "OpenAI Agents", (*_COMMON, "wrap_openai", "processor", "approve")),
    Agent("autogen", "AutoGen", (*_COMMON, *_TRACED), Promise(reports=("tool",), content=False)),
    Agent("temporal", "Temporal", (*_COMMON, "wrap_openai")),
    Agent(
        "anthropic",
        "Anthropic client",
        (*_COMMON, "wrap_anthropic", *_TRACED),
        Promise(reports=("model",)),
    ),
    Agent("auditant", "Auditant", ("base_url", "record_tool", "auditant.wrap")),
    Agent("openai", "OpenAI client", (*_COMMON, "wrap_openai")),
)


@dataclass(frozen=True)
class Case:
    agent: Agent
    paths: tuple[CapturePath, ...]
    mode: Mode = "whole"

    def __str__(self) -> str:
        attached = "together" if len(self.paths) > 1 else "".join(self.paths) or "bare"
        return f"{self.agent.name}-{attached}-{self.mode}"

    @property
    def promises(self) -> list[Promise]:
        return [self.agent.promise(path) for path in self.paths]


def cases_of(agent: Agent) -> Iterator[Case]:
    for paths in agent.combinations():
        yield (whole := Case(agent, paths))
        if any(promise.in_process for promise in whole.promises):
            yield Case(agent, paths, "broken")
            yield Case(agent, paths, "strict")
