"""A place that events are sent to."""

import ssl
from dataclasses import dataclass, field
from ipaddress import ip_address

import httpx
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

WEBHOOKS, SPLUNK, DATADOG = "standard-webhooks", "splunk-hec", "datadog-logs"

# Ten attempts in a little over three days.
RETRY_DELAYS_S = (5.0, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)


@dataclass(frozen=True, kw_only=True)
class Destination:
    name: str
    format: str
    # Its path or query may be a secret, so only `origin` is ever shown.
    url: httpx.URL = field(repr=False)
    # The keys of the HMAC, or the one token.
    secrets: tuple[bytes, ...] = field(repr=False)
    types: tuple[str, ...] = ()
    authorities: ssl.SSLContext | None = None
    timeout_s: float = 15
    retry_delays_s: tuple[float, ...] = RETRY_DELAYS_S
    concurrency: int = 1

    signing_key: Ed25519PrivateKey | None = field(default=None, repr=False)
    endpoint_id: str = ""

    acknowledgment: bool = False
    index: str | None = None
    sourcetype: str = "_json"

    service: str = "bitexact"
    tags: tuple[str, ...] = ()

    @property
    def origin(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.decode()}"


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"
