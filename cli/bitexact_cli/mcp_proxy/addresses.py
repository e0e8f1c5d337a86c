"""Where the HTTP proxy listens, whom it answers, and where it sends a request. No I/O."""

import ipaddress
import re
from collections.abc import Collection
from urllib.parse import SplitResult, urlsplit

import httpx

from bitexact_cli.errors import CommandError
from bitexact_runtime.http import LOOPBACK

_WELL_KNOWN = re.compile(r"/\.well-known(?:/[\w~-][\w.~-]*)+/?")


def listen_address(text: str) -> tuple[str, int]:
    """Read `PORT` or `HOST:PORT`."""
    bare = text.strip().removeprefix("http://").rstrip("/")
    address = _split(f"//:{bare}" if bare.isdecimal() else f"//{bare}")
    if address is None or address.port is None or address.path:
        raise CommandError("--listen takes PORT or HOST:PORT, such as 127.0.0.1:7473")
    return address.hostname or LOOPBACK, address.port


def upstream_url(text: str) -> httpx.URL:
    """The message never repeats the address, which may hold a credential."""
    address = _split(text.strip())
    if address and address.scheme in ("http", "https") and address.hostname:
        try:
            return httpx.URL(text.strip())
        except httpx.InvalidURL:
            pass
    raise CommandError("--upstream takes the server's address, starting with http:// or https://")


def destination(upstream: httpx.URL, path: str, query: bytes) -> httpx.URL:
    """An upstream with a path is the one endpoint. Without one, the request's path is kept."""
    endpoint, _, own_query = upstream.raw_path.partition(b"?")
    if _WELL_KNOWN.fullmatch(path):  # Where a server describes how to sign in.
        endpoint, own_query = path.encode("latin-1"), b""
    elif endpoint == b"/":
        endpoint += path.removeprefix("/").encode("latin-1")
    joined = b"&".join(part for part in (own_query, query) if part)
    return upstream.copy_with(raw_path=endpoint + (b"?" + joined if joined else b""))


def is_own_host(host: str, allowed: Collection[str]) -> bool:
    """A page that points its own name at this port sends that name, which the server never sees."""
    name = _host_of(f"//{host}")
    return name in allowed or is_loopback(name) or _ip_address(name) is not None


def is_own_origin(origin: str, allowed: Collection[str]) -> bool:
    """The proxy may reach a server, or hold a credential for it, that a page elsewhere does not."""
    name = _host_of(origin)
    return name in allowed or is_loopback(name)


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


def _host_of(url: str) -> str:
    address = _split(url)
    return (address.hostname or "") if address and address.username is None else ""


def _split(url: str) -> SplitResult | None:
    try:
        address = urlsplit(url)
        address.port  # noqa: B018 (reading it is what checks it)
    except ValueError:
        return None
    return address


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
