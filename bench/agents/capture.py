"""Which capture paths an agent attaches. A real agent picks its own and writes them in."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import bitexact

CapturePath = Literal[
    "base_url",
    "serve",
    "wrap_openai",
    "wrap_anthropic",
    "record_tool",
    "record_tools",
    "mcp-proxy",
    "mcp-proxy --run-id",
    "wrap_session",
    "otel_span_processor",
    "record_otel_spans",
    "otlp",
    "langchain_handler",
    "processor",
    "approve",
    "hooks",
    "wrap_can_use_tool",
    "plugin",
    "instrument",
    "auditant.wrap",
]
PATHS = get_args(CapturePath)

BITEXACT = str(Path(sys.executable).with_name("bitexact"))


@dataclass(frozen=True)
class Capture:
    run_id: str
    paths: frozenset[CapturePath]

    def uses(self, *paths: CapturePath) -> bool:
        return not self.paths.isdisjoint(paths)

    def model_url(self, run: bitexact.Run) -> str:
        """Where the model client points: the run, `bitexact serve`, or the model itself."""
        if self.uses("base_url"):
            return run.base_url
        return os.environ["MODEL_PROXY_URL" if self.uses("serve") else "BITEXACT_UPSTREAM"]

    def model_headers(self, run: bitexact.Run) -> dict[str, str]:
        return run.headers if self.uses("serve") else {}

    def tool(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return bitexact.record_tool(function) if self.uses("record_tool") else function
