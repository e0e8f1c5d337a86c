"""A fake OpenAI, Anthropic and Gemini server on loopback.

It speaks chat completions (Azure's paths too), Responses, embeddings and Anthropic messages, as
JSON or SSE. If a request offers tools and holds no tool result, it calls the first tool with
`tool_arguments`; otherwise it answers `text`. Put a `Reply` in `script` to answer otherwise.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS = 11
OUTPUT_TOKENS = 7


@dataclass
class Reply:
    """Among `chunks`, a `threading.Event` holds the rest back, and None breaks the connection."""

    chunks: list
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)
    streamed: bool = False
    hold: threading.Event | None = None


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    client_port: int
    answer: bytes = b""


class LoopbackServer:
    """Serves a handler class on a free port for the length of a `with` block."""

    def __init__(self, handler, tls=None, port=0):
        self._server = _QuietServer(("127.0.0.1", port), handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))


class _QuietServer(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up on purpose in these tests."""


class ModelServer(LoopbackServer):
    def __init__(self, text="Approved: the score is 712 ✓", tool_arguments=None, tls=None):
        super().__init__(_Handler, tls)
        self.text = text
        self.tool_arguments = tool_arguments or {}
        self.requests = []
        self.script = deque()

    def answer(self, request):
        if self.script:
            return self.script.popleft()
        is_json = "json" in request.headers.get("content-type", "") and request.body
        return self.reply_to(request.path, json.loads(request.body) if is_json else {})

    def reply_to(self, path, body):
        """Return the default answer to a request, which a test may alter and put in `script`."""
        path = path.partition("?")[0]
        speak = next((speak for end, speak in _DIALECTS.items() if path.endswith(end)), None)
        if speak is None:
            return Reply([b'{"error":{"message":"no such route"}}'], status=404)
        document, events = speak(body, self.text, _tool_to_call(body), self.tool_arguments)
        if not body.get("stream") and not path.endswith(":streamGenerateContent"):
            return Reply([_json(document).encode()])
        return Reply([_sse(e) for e in events], content_type="text/event-stream", streamed=True)


class _Handler(QuietHandler):
    def do_POST(self):
        server = self.server.owner
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, self.path, headers, self.read_body(), self.client_address[1]
        )
        reply = server.answer(request)
        request.answer = b"".join(chunk for chunk in reply.chunks if isinstance(chunk, bytes))
        server.requests.append(request)
        self._send(reply, len(request.answer))

    do_GET = do_DELETE = do_POST

    def _send(self, reply, length):
        if reply.hold:
            reply.hold.wait(60)
        self.send_response(reply.status)
        framing = {"Transfer-Encoding": "chunked"} if reply.streamed else {"Content-Length": length}
        for name, value in {"Content-Type": reply.content_type, **framing, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in reply.chunks:
            if chunk is None:
                self.close_connection = True
                return
            if isinstance(chunk, threading.Event):
                chunk.wait(60)
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if reply.streamed else chunk)
        if reply.streamed:
            self.wfile.write(b"0\r\n\r\n")


def _json(document):
    return json.dumps(document, ensure_ascii=False)


def _sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {_json(event)}\n\n".encode()


def _tool_to_call(body):
    history = _json(body.get("messages") or body.get("input") or body.get("contents"))
    results = ('"role": "tool"', '"tool_result"', '"function_call_output"', '"functionResponse"')
    if not body.get("tools") or any(result in history for result in results):
        return None
    tool = body["tools"][0]
    return tool.get("functionDeclarations", [tool.get("function", tool)])[0]["name"]


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(body, text, tool, arguments):
    common = {"id": "chatcmpl-1", "created": 1, "model": body.get("model", "fake")}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    if tool:
        function = {"name": tool, "arguments": _json(arguments)}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        deltas, reason = [message], "tool_calls"
    else:
        message = {"role": "assistant", "content": text}
        deltas, reason = [{"role": "assistant", "content": part} for part in _halves(text)], "stop"
    chunk = {**common, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    document = {**common, "object": "chat.completion", "choices": choices, "usage": usage}
    return document, [*events, "[DONE]"]


def _responses(body, text, tool, arguments):
    if tool:
        item = {"type": "function_call", "call_id": "call_1", "name": tool}
        item["arguments"] = _json(arguments)
    else:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    item.update(id="item_1", status="completed")
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    started = {"id": "resp_1", "object": "response", "created_at": 1, "model": body.get("model")}
    document = {**started, "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": "item_1", "output_index": 0, "content_index": 0}
    deltas = [{"type": "response.output_text.delta", **place, "delta": p} for p in _halves(text)]
    return document, [
        {"type": "response.created", "response": {**started, "output": []}},
        *([] if tool else deltas),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": document},
    ]


def _embeddings(body, *_):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, -0.5]}]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "model": body.get("model"), "data": data, "usage": usage}, []


def _messages(body, text, tool, arguments):
    if tool:
        empty = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
        block, reason = {**empty, "input": arguments}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": _json(arguments)}]
    else:
        empty = {"type": "text", "text": ""}
        block, reason = {**empty, "text": text}, "end_turn"
        deltas = [{"type": "text_delta", "text": part} for part in _halves(text)]
    started = {"id": "msg_1", "type": "message", "role": "assistant", "model": body.get("model")}
    started.update(content=[], usage={"input_tokens": INPUT_TOKENS, "output_tokens": 1})
    total = {"output_tokens": OUTPUT_TOKENS}
    document = {**started, "content": [block], "stop_reason": reason}
    document["usage"] = {**started["usage"], **total}
    return document, [
        {"type": "message_start", "message": started},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": total},
        {"type": "message_stop"},
    ]


def _gemini(body, text, tool, arguments):
    def chunk(part, **ending):
        content = {"role": "model", "parts": [part]}
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        candidates = [{"index": 0, "content": content, **ending}]
        return {"candidates": candidates, "usageMetadata": usage, "responseId": "gemini-1"}

    if tool:
        whole = chunk({"functionCall": {"name": tool, "args": arguments}}, finishReason="STOP")
        return whole, [whole]
    first, second = _halves(text)
    events = [chunk({"text": first}), chunk({"text": second}, finishReason="STOP")]
    return chunk({"text": text}, finishReason="STOP"), events


_DIALECTS = {
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
    "/chat/completions": _chat,
    "/responses": _responses,
    "/embeddings": _embeddings,
    "/messages": _messages,
}
