"""Events as any writer may send them, made without the SDK."""

import json
from secrets import token_hex


def new_id():
    return token_hex(8)


def ndjson(events):
    return b"".join(
        (e if isinstance(e, bytes) else json.dumps(e, separators=(",", ":")).encode()) + b"\n"
        for e in events
    )


class Source:
    """One writer in one execution, which numbers its events."""

    def __init__(self, run=None, execution=True):
        self.run = run or f"run-{token_hex(4)}"
        self.exec = new_id() if execution is True else execution
        self.source = new_id()
        self.seq = 0

    @property
    def ref(self):
        return f"{self.run}/{self.exec}"

    def worker(self):
        return Source(self.run, self.exec)

    def event(self, kind, meta=None, fields=None, **members):
        event = {"run": self.run, "exec": self.exec, "source": self.source, "seq": self.seq}
        event |= {"at": "2026-03-31T09:14:22.123456Z", "kind": kind, "prov": "observed"}
        event |= {"via": "sdk-python", "meta": meta, "fields": fields, **members}
        self.seq += 1
        return {name: value for name, value in event.items() if value is not None}

    def opening(self, fields=None, **meta):
        return self.event("run_meta", meta, fields, prov="asserted")

    def call(self, result="found", **members):
        fields = {"args": {"n": self.seq}, "result": result}
        return self.event("tool_call", {"tool": "lookup", "status": "ok"}, fields, **members)

    def ending(self, **meta):
        return self.event("run_end", {"status": "ok", **meta}, end=True)

    def leaving(self):
        return self.event("source_end", {"status": "ok"}, end=True)

    def whole(self, calls=2, fields=None, **meta):
        return [self.opening(fields, **meta), *(self.call() for _ in range(calls)), self.ending()]
