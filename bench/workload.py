"""The benchmark's events: 1 KiB tool calls, in runs of 20."""

import json
import random
import string
from collections.abc import Iterator
from secrets import token_hex
from typing import Any

CALLS_PER_RUN = 20

_random = random.Random(1)
_WORDS = [
    "".join(_random.choices(string.ascii_lowercase, k=_random.randint(2, 9))) for _ in range(5000)
]


def prose(characters: int) -> str:
    """Text that compresses about as well as English does."""
    return " ".join(_random.choices(_WORDS, k=characters // 3))[:characters]


def call_values() -> tuple[dict[str, Any], dict[str, Any]]:
    """A call's arguments and result, 1 KiB of JSON together."""
    arguments = {"applicant": token_hex(8), "query": prose(430), "limit": 10}
    return arguments, {"score": _random.randint(300, 850), "approved": True, "notes": prose(500)}


def run_lines() -> Iterator[bytes]:
    """One run as an SDK sends it: its opening, its calls and its end."""
    ids = {"run": f"loan-{token_hex(6)}", "exec": token_hex(8), "source": token_hex(8)}

    def line(seq: int, kind: str, meta: dict[str, Any], **members: Any) -> bytes:
        common = {"at": "2026-03-31T09:14:22.123456Z", "prov": "observed", "via": "sdk-python"}
        event = {**ids, "seq": seq, "kind": kind, **common, "meta": meta, **members}
        return json.dumps(event, separators=(",", ":")).encode() + b"\n"

    identity = {"workflow_instance": f"application-{token_hex(4)}", "principal": "svc:loan-agent"}
    yield line(0, "run_meta", {"workflow": "lending", "environment": "bench"}, fields=identity)
    for seq in range(1, CALLS_PER_RUN + 1):
        arguments, result = call_values()
        meta = {"tool": "credit_score", "status": "ok", "duration_us": 1200}
        yield line(seq, "tool_call", meta, fields={"args": arguments, "result": result})
    yield line(CALLS_PER_RUN + 1, "run_end", {"status": "ok"}, end=True)
