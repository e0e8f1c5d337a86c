"""Each run's secret address on the one relay that a process starts when it first needs it."""

from __future__ import annotations

import base64
import hmac
import os
from threading import Thread
from weakref import WeakValueDictionary

from bitexact._models.relay import Relay
from bitexact._models.upstream import forget_connections
from bitexact._recording import Recording

_IDLE_WAKE_S = 3600.0


class _Endpoint:
    """An address holds all that forwarding needs, so it outlives its run at no cost in memory."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._recordings: WeakValueDictionary[str, Recording] = WeakValueDictionary()
        self._upstreams: list[str | None] = []
        self.relay = Relay(self._find)
        self.origin = f"http://127.0.0.1:{self.relay.server_address[1]}/"

    def url_for(self, recording: Recording) -> str:
        if recording.upstream not in self._upstreams:
            self._upstreams.append(recording.upstream)
        upstream = self._upstreams.index(recording.upstream)
        run = "" if recording.refusal else recording.run
        claim = f"{recording.key}/{upstream}/{recording.exec if run else ''}/{run}"
        self._recordings[recording.key] = recording
        return self.origin + self._signed(claim.encode(errors="replace").hex())

    def _signed(self, claim: str) -> str:
        signature = hmac.digest(self._key, claim.encode(), "sha256")[:20]
        return f"{base64.b32encode(signature).decode().lower()}-{claim}"

    def _find(self, token: str) -> Recording | None:
        claim = token.partition("-")[2]
        if not hmac.compare_digest(token.encode(), self._signed(claim).encode()):
            return None
        key, index, execution, run = bytes.fromhex(claim).decode().split("/", 3)
        upstream = self._upstreams[int(index)]
        return self._recordings.get(key) or Recording.of_the_past(run, execution, upstream)


_started: list[_Endpoint] = []
_origins: list[str] = []


def base_url_for(recording: Recording) -> str:
    if not _started:
        endpoint = _Endpoint()
        serve = endpoint.relay.serve_forever
        Thread(target=serve, args=(_IDLE_WAKE_S,), name="bitexact-relay", daemon=True).start()
        _origins.append(endpoint.origin)
        _started.append(endpoint)  # If two threads raced, the first serves every run.
    return _started[0].url_for(recording)


def is_relayed(url: str) -> bool:
    """Tell whether a call to this URL is recorded by a relay, ours or our parent process's."""
    return url.startswith(tuple(_origins))


def _after_fork_in_child() -> None:
    for endpoint in _started:
        endpoint.relay.socket.close()
    _started.clear()
    forget_connections()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
