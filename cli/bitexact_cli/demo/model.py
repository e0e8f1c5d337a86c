"""A scripted stand-in for a model, which speaks OpenAI's chat completions on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "scripted-demo-model"

_APPROVABLE_SCORE = 680


def _reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Ask for the applicant's score, and then decide by it."""
    if messages[-1]["role"] != "tool":
        arguments = json.dumps({"applicant": json.loads(messages[-1]["content"])["applicant"]})
        function = {"name": "credit_score", "arguments": arguments}
        call = {"id": "call_1", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    score = int(messages[-1]["content"])
    verdict = "Approve" if score >= _APPROVABLE_SCORE else "Decline"
    return {"role": "assistant", "content": f"{verdict}: the credit score is {score}."}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"index": 0, "message": _reply(request["messages"]), "finish_reason": "stop"}
        answer = {"id": "demo", "object": "chat.completion", "model": MODEL, "choices": [choice]}
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The tour tells the story; a request log would only interrupt it."""


@contextmanager
def scripted_model() -> Iterator[str]:
    """Give its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
