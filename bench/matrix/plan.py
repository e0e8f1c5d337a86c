"""What each capture path promises, and which cases hold it to that. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from bench.agents.capture import CapturePath

Subject = Literal["model", "tool", "verdict"]
Mode = Literal["whole", "broken", "strict"]

# An entry's `prov`, and for an observed one whether it was from outside the agent's process.
OUTSIDE, OBSERVED, ASSERTED = "observed outside", "observed", "asserted"

# The change to the prompt that a replay must find.
OLD_WORD, NEW_WORD = "small", "large"


@dataclass(frozen=True)
class Promise:
    standing: str
    subjects: tuple[Subject, ...]
    # Whether the agent's own process writes the entries, so that breaking it loses them.
    in_process: bool = True
    # Whether its entries hold the arguments, results and messages.
    content: bool = True


_BOTH: tuple[Subject, ...] = ("model", "tool")
_SPANS = Promise(ASSERTED, _BOTH)

_PROMISES: Mapping[CapturePath, Promise] = {
    "base_url": Promise(OBSERVED, ("model",)),
    "serve": Promise(OUTSIDE, ("model",), in_process=False),
    "wrap_openai": Promise(OBSERVED, ("model",)),
    "wrap_anthropic": Promise(OBSERVED, ("model",)),
    "record_tool": Promise(OBSERVED, ("tool",)),
    "record_tools": Promise(OBSERVED, ("tool",)),
    "mcp-proxy": Promise(OUTSIDE, ("tool",)),  # With the run's grant, it hands its calls over.
    "mcp-proxy --run-id": Promise(OUTSIDE, ("tool",), in_process=False),
    "wrap_session": Promise(OBSERVED, ("tool",)),
    "otel_span_processor": _SPANS,
    "record_otel_spans": _SPANS,
    "otlp": replace(_SPANS, in_process=False),
    "langchain_handler": Promise(ASSERTED, _BOTH),
    "processor": Promise(ASSERTED, _BOTH),
    "approve": Promise(ASSERTED, ("verdict",)),
    "hooks": Promise(ASSERTED, ("tool",)),
    "wrap_can_use_tool": Promise(ASSERTED, ("verdict",)),
    "plugin": Promise(ASSERTED, ("tool",)),
    "instrument": Promise(ASSERTED, ("tool",)),
    "auditant.wrap": Promise(ASSERTED, ("verdict",)),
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
    # Two paths that each keep their own entry for one call.
    pair: tuple[CapturePath, ...] = ()
    # The virtual environment that it needs, if not the project's own.
    environment: str = ""
    # Paths whose replay goes another way than that of `together`.
    replays: tuple[tuple[CapturePath, ...], ...] = ()

    def promise(self, path: CapturePath) -> Promise:
        promise = _PROMISES[path]
        return replace(self.spans, in_process=promise.in_process) if path in _TRACED else promise

    @property
    def together(self) -> tuple[CapturePath, ...]:
        return tuple(path for path in self.paths if self.promise(path).in_process)


# The slowest come first, so that no lane is left with a long one at the end.
AGENTS = (
    Agent(
        "claude",
        "Claude Agent SDK",
        (*_COMMON, "hooks", "wrap_can_use_tool"),
        replays=(("base_url", "hooks"),),
    ),
    Agent(
        "mcp",
        "MCP",
        ("base_url", "mcp-proxy", "mcp-proxy --run-id", "wrap_session"),
        pair=("mcp-proxy --run-id", "wrap_session"),
        replays=(("base_url", "mcp-proxy"),),
    ),
    Agent("crewai", "CrewAI", (*_COMMON, *_TRACED), environment=".venv-crewai"),
    Agent(
        "adk", "Google ADK", (*_COMMON, "plugin", *_TRACED), pair=("plugin", "otel_span_processor")
    ),
    Agent(
        "pydantic_ai", "Pydantic AI", (*_COMMON, "wrap_openai", *_TRACED), pair=("base_url", "otlp")
    ),
    Agent("llamaindex", "LlamaIndex", (*_COMMON, "instrument")),
    Agent(
        "langchain",
        "LangChain, LangGraph",
        (*_COMMON, "record_tools", "langchain_handler"),
        pair=("serve", "langchain_handler"),
        replays=(("langchain_handler",),),
    ),
    Agent(
        "openai_agents",
        "OpenAI Agents",
        (*_COMMON, "wrap_openai", "processor", "approve"),
        replays=(("wrap_openai", "record_tool", "processor"),),
    ),
    Agent("autogen", "AutoGen", (*_COMMON, *_TRACED), Promise(ASSERTED, ("tool",), content=False)),
    Agent("temporal", "Temporal", (*_COMMON, "wrap_openai")),
    Agent(
        "anthropic",
        "Anthropic client",
        (*_COMMON, "wrap_anthropic", *_TRACED),
        Promise(ASSERTED, ("model",)),
        replays=(("wrap_anthropic", "record_tool"),),
    ),
    Agent("auditant", "Auditant", ("base_url", "record_tool", "auditant.wrap")),
    Agent(
        "openai",
        "OpenAI client",
        (*_COMMON, "wrap_openai"),
        replays=(
            ("wrap_openai", "record_tool"),
            ("base_url", "record_tool", "wrap_openai", "serve"),
        ),
    ),
)


@dataclass(frozen=True)
class Case:
    agent: Agent
    paths: tuple[CapturePath, ...]
    mode: Mode = "whole"

    @property
    def attached(self) -> tuple[str, ...]:
        together = self.agent.together
        if set(together) <= set(self.paths):
            return "together", *(path for path in self.paths if path not in together)
        return self.paths

    @property
    def is_replayed(self) -> bool:
        return self.mode == "whole" and self.paths in (self.agent.together, *self.agent.replays)

    @property
    def is_replayable(self) -> bool:
        """A call that was only reported cannot be served."""
        kept = [self.keepers(subject) for subject in _BOTH]
        return all(any(each.standing != ASSERTED for each in keepers) for keepers in kept)

    def __str__(self) -> str:
        return f"{self.agent.name}-{'+'.join(self.attached) or 'bare'}-{self.mode}"

    def keepers(self, subject: Subject) -> list[Promise]:
        """The paths that should each keep an entry of one call."""
        promises = {path: self.agent.promise(path) for path in self.paths}
        seeing = {path: each for path, each in promises.items() if subject in each.subjects}
        inside = [each for each in seeing.values() if each.in_process]
        apart = [each for each in seeing.values() if not each.in_process]
        observers = [each for each in inside if each.standing != ASSERTED]
        if not observers:
            return inside + apart
        if "serve" in seeing:  # Its answer tells the observer that the call is on the record.
            return apart
        return [max(observers, key=lambda each: each.standing == OUTSIDE), *apart]


def cases_of(agent: Agent) -> Iterator[Case]:
    yield Case(agent, ())
    usual = [*((path,) for path in agent.paths), agent.together]
    for paths in usual:
        yield Case(agent, paths)
        if agent.promise(paths[0]).in_process:
            yield Case(agent, paths, "broken")
            yield Case(agent, paths, "strict")
    served: tuple[CapturePath, ...] = (*agent.together, "serve") if "serve" in agent.paths else ()
    for paths in dict.fromkeys([served, agent.pair, *agent.replays]):
        if paths and paths not in usual:
            yield Case(agent, paths)
