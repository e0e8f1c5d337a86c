"""The relay's connections to providers: kept alive, and through the environment's proxy."""

from __future__ import annotations

import ipaddress
import selectors
import socket
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

from bitexact._http import connection_to
from bitexact._models.forwarding import basic_login
from bitexact._models.sigv4 import Headers, host_of

# Longer than the providers' own clients wait, so that the timeout an agent sees is its own.
TIMEOUT_S = 3600.0
_MAX_IDLE = 32

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_idle: dict[tuple[str, str, str | None], list[HTTPConnection]] = {}


class Exchange:
    """One request to an upstream. Raises OSError, HTTPException, or ValueError for a bad URL."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._host = host_of(url)
        proxy = proxy_for(self._url)
        self._proxy = urlsplit(proxy) if proxy else None
        self._pool = _idle.setdefault((self._url.scheme, self._host, proxy), [])
        self._connection = self._reuse() or self._connect()
        self._response: HTTPResponse | None = None

    def send(self, method: str, headers: Headers, body: bytes) -> socket.socket:
        """Send the request, and return the socket that its answer will arrive on."""
        target = self._url.path + (f"?{self._url.query}" if self._url.query else "")
        if self._proxy and self._url.scheme == "http":
            target = f"http://{self._host}{target}"
            headers = [*headers, *_login_at(self._proxy).items()]
        self._connection.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
        self._connection.putheader("Host", self._host)
        for name, value in headers:
            self._connection.putheader(name, value)
        if body or method in ("POST", "PUT", "PATCH"):
            self._connection.putheader("Content-Length", str(len(body)))
        self._connection.endheaders(body or None)
        connected: socket.socket = self._connection.sock
        return connected

    def response(self) -> HTTPResponse:
        self._response = self._connection.getresponse()
        return self._response

    def close(self, *, reusable: bool) -> None:
        if self._response:
            self._response.close()
        if reusable and self._connection.sock and len(self._pool) < _MAX_IDLE:
            self._pool.append(self._connection)
        else:
            self._connection.close()

    def _reuse(self) -> HTTPConnection | None:
        while True:
            try:
                connection = self._pool.pop()
            except IndexError:
                return None
            # An idle connection has nothing to say, except that it was closed.
            if not readable([connection.sock], 0):
                return connection
            connection.close()

    def _connect(self) -> HTTPConnection:
        if self._proxy is None:
            return connection_to(self._url, TIMEOUT_S)
        if self._url.scheme != "https":
            return connection_to(self._proxy, TIMEOUT_S)
        if self._proxy.scheme != "http" or not self._proxy.hostname or not self._url.hostname:
            raise ValueError("the proxy for an https upstream must be an http:// address")
        tunnel = HTTPSConnection(self._proxy.hostname, self._proxy.port or 80, timeout=TIMEOUT_S)
        tunnel.set_tunnel(self._url.hostname, self._url.port or 443, _login_at(self._proxy))
        return tunnel


def proxy_for(url: SplitResult) -> str | None:
    """Return the address of the proxy that the environment names for this upstream."""
    if is_this_machine(url.hostname or "") or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def readable(sockets: list[socket.socket], timeout_s: float = TIMEOUT_S) -> list[object]:
    with _Selector() as selector:
        for one in sockets:
            selector.register(one, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(timeout_s)]


def forget_connections() -> None:
    """In a forked child: the connections are the parent's."""
    _idle.clear()


def is_this_machine(host: str) -> bool:
    """A proxy would take such an address for its own machine."""
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _login_at(proxy: SplitResult) -> dict[str, str]:
    login = basic_login(proxy)
    return {"Proxy-Authorization": login} if login else {}
