"""Record what an AI agent does, as evidence that a stranger can verify offline.

    with bitexact.run("loan-42", workflow="lending"):
        client = bitexact.wrap_openai(openai.OpenAI())
        ...

Recording never changes the agent's results or exceptions: what cannot be recorded is declared as
a gap. Under `BITEXACT_FAILURE_MODE=strict` it raises instead.
"""

from bitexact._checks import record_check
from bitexact._clients import wrap_anthropic, wrap_openai
from bitexact._errors import CaptureGap
from bitexact._propagate import propagate
from bitexact._run import Run, flush, join, recording_state, refusal, run
from bitexact._statements import Statements as _Statements
from bitexact._tools import record_tool

__version__ = "0.1.0"

_active = _Statements()
bind_identity = _active.bind_identity
record_context = _active.record_context
record_decision = _active.record_decision
record_human_decision = _active.record_human_decision
record_policy_check = _active.record_policy_check
record_policy_decision = _active.record_policy_decision

__all__ = [
    "CaptureGap",
    "Run",
    "bind_identity",
    "flush",
    "join",
    "propagate",
    "record_check",
    "record_context",
    "record_decision",
    "record_human_decision",
    "record_policy_check",
    "record_policy_decision",
    "record_tool",
    "recording_state",
    "refusal",
    "run",
    "wrap_anthropic",
    "wrap_openai",
]
