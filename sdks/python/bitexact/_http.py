"""Outgoing HTTP connections, for the shipper and the relay alike."""

from __future__ import annotations

# A first connection would import this on our thread, and a fork meanwhile would hang the child's.
import encodings.idna  # noqa: F401
import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import SplitResult

# How a kept-alive connection fails when the server closed it while it was idle.
STALE_CONNECTION = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


def connection_to(address: SplitResult, timeout_s: float) -> HTTPConnection:
    """Return a connection that opens on first use. Raises ValueError for a bad address."""
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError("an address must start with http:// or https://")
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    return kind(address.hostname, address.port or kind.default_port, timeout=timeout_s)
