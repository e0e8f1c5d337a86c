"""A collector on loopback that keeps what it is sent, and holds each line to the SDK's contract."""

import json
import re
import threading
import time

import bitexact
from tests.support.model_server import LoopbackServer, QuietHandler

MIB = 1024 * 1024
LINE_START = re.compile(
    rb'\{("run":"[\w.-]{1,64}",)?("exec":"[0-9a-f]{16}",)?"source":"[0-9a-f]{16}","seq":\d+,'
    rb'("end":true,)?"at":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z",'
)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


class FakeCollector(LoopbackServer):
    def __init__(self, tls=None):
        super().__init__(_Handler, tls)
        self.status = 200
        self.content_type = "application/json"
        self.answering = threading.Event()
        self.answering.set()
        self.attempts = []
        self.requests = []
        self.expects_own_failures = False
        self._events = {}

    def accept(self, lines):
        self.requests.append(lines)
        for line in lines.splitlines():
            event = json.loads(line)
            self._events.setdefault((event["source"], event["seq"]), event)

    def received(self, kind=None):
        return [e for e in list(self._events.values()) if kind in (None, e["kind"])]

    def events(self, kind=None):
        """Return the events so far, once this process has delivered all of its own."""
        assert bitexact.flush(30) == 0
        return self.received(kind)

    def only(self, kind):
        (event,) = self.events(kind)
        return event

    def kinds(self):
        return [event["kind"] for event in self.events()]

    def gaps(self):
        return [(gap["meta"]["cause"], gap["meta"]["where"]) for gap in self.events("gap")]

    def check_contract(self):
        for line in b"".join(self.requests).splitlines():
            assert LINE_START.match(line), line[:200]
            assert len(line) <= 40 * MIB
        for event in self.received():
            _check_event(event)
            assert self.expects_own_failures or event["meta"].get("cause") != "unclassified"


def _check_event(event):
    header = {**event, "fields": dict.fromkeys(event.get("fields", ()), "0" * 64)}
    assert len(json.dumps(header, ensure_ascii=False).encode()) + 200 <= 64 * 1024
    assert event["prov"] in ("observed", "asserted")
    if "reported_by" in event or event["kind"] in ("identity", "decision", "human_decision"):
        assert event["prov"] == "asserted"
    if event["kind"] in ("run_end", "source_end", "source_gone", "refused"):
        assert event["end"] is True
    assert event["kind"] == "refused" or {"run", "exec"} <= event.keys()
    assert event["kind"] != "run_meta" or event["seq"] == 0


class _Handler(QuietHandler):
    def do_POST(self):
        collector = self.server.owner
        lines = self.read_body()
        collector.attempts.append((self.path, self.headers["Content-Type"], self.client_address[1]))
        collector.answering.wait(60)
        status = collector.status
        if status == 200:
            collector.accept(lines)
        self.send_response(status)
        self.send_header("Content-Type", collector.content_type)
        self.send_header("Content-Length", "0")
        self.end_headers()
