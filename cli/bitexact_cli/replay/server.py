"""Puts a player on a secret loopback address, for every process of the agent to ask."""

import hmac
import json
import secrets
import socketserver
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from threading import Lock, Thread
from typing import Any

from bitexact_cli.replay.player import Answer, Player

_MAX_MESSAGE_BYTES = 64 * 1024**2
_STOP_POLL_S = 0.01


@contextmanager
def serving(player: Player) -> Iterator[str]:
    """Give the value for BITEXACT_REPLAY. After the block, the player is asked nothing more."""
    with _Server(player) as server:
        Thread(target=server.serve_forever, args=(_STOP_POLL_S,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{server.path}"
        finally:
            server.shutdown()
            with server.turn:
                server.is_over = True


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024

    def __init__(self, player: Player) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.player = player
        self.path = f"/{secrets.token_hex(20)}/{player.mode}"
        self.turn = Lock()
        self.is_over = False

    def handle_error(self, request: object, client_address: object) -> None:
        """The SDK raises for a connection that closes, and stderr is the agent's."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 64 * 1024  # So that a head and its body leave together.

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the path is a secret."""

    def do_POST(self) -> None:
        path, _, route = self.path.rpartition("/")
        if not hmac.compare_digest(path.encode(), self.server.path.encode()):
            self.send_error(404)
            return
        try:
            size = int(self.headers.get("Content-Length", ""))
            if not 0 <= size <= _MAX_MESSAGE_BYTES:
                raise ValueError("the message is too large")
            message = json.loads(self.rfile.read(size))
            with self.server.turn:
                if self.server.is_over:
                    raise ValueError("the replay is over")
                body = json.dumps(_answer(self.server.player, route, message)).encode()
        except (ValueError, LookupError, TypeError, RecursionError):
            self.send_error(400)
            return
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _answer(player: Player, route: str, message: dict[str, Any]) -> Answer:
    match route:
        case "open":
            return player.open(message["run"])
        case "input":
            return player.input()
        case "ask":
            return player.ask(message)
        case "stray":
            return player.stray(message["where"], beside_a_run=message["beside_a_run"])
        case "unserved":
            return player.unserved(message["cue"], message["why"])
        case "remark":
            return player.remark(message["cue"], message["what"])
        case "event":
            return player.hear(message)
    raise LookupError(route)
