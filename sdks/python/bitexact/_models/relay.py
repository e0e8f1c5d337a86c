"""The loopback server that forwards model calls as their bytes arrive, and records them."""

from __future__ import annotations

import socket
import socketserver
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.client import HTTPException, HTTPResponse, IncompleteRead
from http.server import BaseHTTPRequestHandler
from typing import Any

from bitexact._errors import CaptureGap
from bitexact._json import dump
from bitexact._models import providers
from bitexact._models.call import ModelCall, inflate
from bitexact._models.upstream import Exchange, readable
from bitexact._recording import Recording
from bitexact._settings import configured_upstream

# Below a run's address: where `bitexact mcp-proxy` hands the run the calls that it saw.
MCP_CALLS_PATH = "_bitexact/mcp-calls"

_CHUNK_BYTES = 64 * 1024
_MAX_CHUNK_LINE = 1024
_HOP_BY_HOP = frozenset(
    {
        "connection",
        "content-length",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_NOT_FOR_UPSTREAM = _HOP_BY_HOP | {"accept-encoding", "expect", "host", "x-bitexact-run-id"}


class Relay(socketserver.ThreadingTCPServer):
    """`find_run` turns the first part of a path into its run, or None for a stranger."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024

    def __init__(self, find_run: Callable[[str], Recording | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.find_run = find_run

    def handle_error(self, request: object, client_address: object) -> None:
        """Stay quiet: the client sees its connection close, and stderr is the agent's."""


class _ClientLeft(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the path is a secret."""

    def _relay(self) -> None:
        token, _, rest = self.path.removeprefix("/").partition("/")
        recording = self.server.find_run(token)
        if recording is None:
            self._answer_error(404, "this is not the address of a run")
            return
        try:
            body = self._request_body()
        except ValueError:
            self._answer_error(400, "the request's body is not framed as HTTP requires")
            return
        if rest == MCP_CALLS_PATH:
            self._take_mcp_call(recording, body)
            return
        target = "/" + rest.lstrip("/")
        path = target.partition("?")[0]
        provider = providers.provider_of(path, {name.lower() for name in self.headers})
        upstream = (
            recording.upstream
            or configured_upstream(provider)
            or providers.public_host(provider, path)
        )
        url = providers.upstream_url(upstream or "", target)
        call = ModelCall(recording, None, self.command, url, self.headers.items())
        call.request.add(body)
        if upstream is None:
            problem = f"{provider} has no public host; set BITEXACT_UPSTREAM_{provider.upper()}"
            _quietly(call.failed, LookupError(problem))
            self._answer_error(400, problem)
        else:
            self._forward(call, url, body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _relay

    def _take_mcp_call(self, recording: Recording, body: bytes) -> None:
        from bitexact._mcp.granted import take_call

        self.send_response_only(take_call(recording, body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _forward(self, call: ModelCall, url: str, body: bytes) -> None:
        exchange = None
        response = None
        relayed = False
        try:
            exchange = Exchange(url)
            headers = _without(self.headers.items(), _NOT_FOR_UPSTREAM)
            # Watching both lets a client's timeout end the call.
            readable([exchange.send(self.command, headers, body), self.connection])
            self._check_client()
            response = exchange.response()
            last = self._stream(call, response)
            relayed = True
        except _ClientLeft:
            _quietly(call.abandoned)
            self.close_connection = True
        except (OSError, HTTPException, ValueError) as error:
            _quietly(call.failed, error)
            self.close_connection = True  # Mid-body, this is how the client learns of it.
            if response is None:
                self._answer_error(502, f"cannot reach the upstream ({type(error).__name__})")
        finally:
            if exchange:
                exchange.close(reusable=relayed)
        if relayed:
            _quietly(call.completed)
            self.wfile.write(last)

    def _stream(self, call: ModelCall, response: HTTPResponse) -> bytes:
        """Relay a response but for its last bytes, which wait until the call is on the record."""
        encoded = response.getheader("Content-Encoding", "identity").lower() != "identity"
        call.answered(
            response.status, response.getheader("Content-Type"), inflate if encoded else None
        )
        chunked = response.length is None and self.request_version != "HTTP/1.0"
        self.close_connection |= response.length is None and not chunked
        head = _response_head(response, chunked)
        if response.length == 0:
            return head
        self._write(head)
        while chunk := response.read1(_CHUNK_BYTES):
            self._check_client()
            _quietly(call.received, chunk)
            if response.length == 0:
                return chunk
            self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
        if response.length:
            raise IncompleteRead(b"", response.length)
        return b"0\r\n\r\n" if chunked else b""

    def _request_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read_exactly(int(self.headers.get("Content-Length", "0")))
        chunks = []
        while size := int(self.rfile.readline(_MAX_CHUNK_LINE).partition(b";")[0], 16):
            chunks.append(self._read_exactly(size))
            self.rfile.readline(_MAX_CHUNK_LINE)
        while self.rfile.readline(_MAX_CHUNK_LINE).strip():
            pass
        return b"".join(chunks)

    def _read_exactly(self, size: int) -> bytes:
        content = self.rfile.read(max(size, 0))
        if len(content) != size:
            raise ValueError("the body is not as long as it was said to be")
        return content

    def _check_client(self) -> None:
        try:
            if readable([self.connection], 0) and not self.connection.recv(1, socket.MSG_PEEK):
                raise _ClientLeft
        except OSError as error:
            raise _ClientLeft from error

    def _write(self, content: bytes) -> None:
        try:
            self.wfile.write(content)
        except OSError as error:
            raise _ClientLeft from error

    def _answer_error(self, status: int, problem: str) -> None:
        body = dump({"error": {"type": "bitexact_relay", "message": f"BitExact: {problem}"}})
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def _response_head(response: HTTPResponse, chunked: bool) -> bytes:
    headers = _without(response.getheaders(), _HOP_BY_HOP)
    if chunked:
        headers.append(("Transfer-Encoding", "chunked"))
    elif length := response.getheader("Content-Length"):
        headers.append(("Content-Length", length))
    lines = [f"HTTP/1.1 {response.status} {response.reason}", *map(": ".join, headers), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def _without(headers: Iterable[tuple[str, str]], names: frozenset[str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in names]


def _quietly(report: Callable[..., None], *args: object) -> None:
    """Strict mode cannot raise into the agent from this thread. The gap is on the record."""
    with suppress(CaptureGap):
        report(*args)
