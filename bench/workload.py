"""The benchmark's events: 1 KiB tool calls, in runs of 20."""

import json
import random
import string
from collections.abc import Iterator
from secrets import token_hex
from typing import Any

CALLS_PER_RUN = 20

_AT = "2026-03-31T09:14:22.123456Z"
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


def record_values() -> tuple[dict[str, Any], dict[str, Any]]:
    """The same size in some 40 small values, which an SDK has to look at one by one."""
    arguments = {"applicant": token_hex(8), "query": {f"term{n}": prose(33) for n in range(10)}}
    rows = [{"id": n, "name": prose(50), "score": n / 3} for n in range(6)]
    return {**arguments, "limit": 10}, {"rows": rows}


def run_lines() -> Iterator[bytes]:
    """One run as an SDK sends it: its opening, its calls and its end."""
    ids = {"run": f"loan-{token_hex(6)}", "exec": token_hex(8), "source": token_hex(8)}

    def line(seq: int, kind: str, end: bool = False, **members: Any) -> bytes:
        start = {**ids, "seq": seq, **({"end": True} if end else {}), "at": _AT, "kind": kind}
        event = {**start, "prov": "observed", "via": "sdk-python", **members}
        return json.dumps(event, separators=(",", ":")).encode() + b"\n"

    identity = {"workflow_instance": f"application-{token_hex(4)}", "principal": "svc:loan-agent"}
    yield line(0, "run_meta", meta={"workflow": "lending", "environment": "bench"}, fields=identity)
    for seq in range(1, CALLS_PER_RUN + 1):
        arguments, result = call_values()
        meta = {"tool": "credit_score", "status": "ok", "duration_us": 1200, "result_class": "dict"}
        fields = {"args": arguments, "result": result}
        yield line(seq, "tool_call", frame=f"{ids['source']}.{seq}", meta=meta, fields=fields)
    yield line(CALLS_PER_RUN + 1, "run_end", end=True, meta={"status": "ok"})
