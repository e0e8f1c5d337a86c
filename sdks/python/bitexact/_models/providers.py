"""Which provider and model a request is for, and where that provider lives. No I/O."""

from __future__ import annotations

import re
from collections.abc import Container
from urllib.parse import quote, unquote

OPENAI = "openai"
ANTHROPIC = "anthropic"
AZURE = "azure"
GEMINI = "gemini"
VERTEX = "vertex"
BEDROCK = "bedrock"
ALL = (OPENAI, ANTHROPIC, AZURE, GEMINI, VERTEX, BEDROCK)

# The first match decides. `/v1` alone says nothing: most providers use it.
_PATHS = (
    (AZURE, r"^/openai/|/openai/deployments/"),
    (VERTEX, r"/projects/[^/]+/locations/|/publishers/[^/]+/models/"),
    (BEDROCK, r"/model/.+/(converse(-stream)?|invoke(-with-response-stream)?|count-tokens)$"),
    (
        GEMINI,
        r"/models/[^/:]+:(?:stream|batch|[a-z]+[A-Z]|predict)\w*$|^(/upload)?/v1(beta|alpha)/",
    ),
    (ANTHROPIC, r"/v1/(messages(/|$)|complete$)"),
)
# For paths that providers share, such as `/v1/models`.
_HEADERS = (
    (ANTHROPIC, "anthropic-version"),
    (GEMINI, "x-goog-api-key"),
    (AZURE, "api-key"),
    (BEDROCK, "x-amz-date"),
)
_MODEL_IN_PATH = {
    AZURE: r"/deployments/([^/]+)/",
    GEMINI: r"/models/([^/:]+):",
    VERTEX: r"/models/([^/:]+):",
    BEDROCK: r"/model/(.+)/[^/]+$",
}
_PUBLIC_HOSTS = {
    OPENAI: "https://api.openai.com",
    ANTHROPIC: "https://api.anthropic.com",
    GEMINI: "https://generativelanguage.googleapis.com",
}
# A location becomes part of a host's name, so only the names that Google gives regions will do.
_VERTEX_REGION = re.compile(
    r"(?:africa|asia|australia|europe|me|northamerica|southamerica|us)"
    r"-(?:central|east|west|(?:north|south)(?:east|west)?)[1-9][0-9]?"
)


def provider_of(path: str, header_names: Container[str] = ()) -> str:
    """Tell the provider from a raw path, else from the lowercase header names, else say OpenAI."""
    for provider, pattern in _PATHS:
        if re.search(pattern, path):
            return provider
    return next((provider for provider, name in _HEADERS if name in header_names), OPENAI)


def model_in_path(provider: str, path: str) -> str | None:
    pattern = _MODEL_IN_PATH.get(provider)
    found = re.search(pattern, path) if pattern else None
    return unquote(found[1]) if found else None


def with_model_in_path(path: str, model: str) -> str:
    """Return a path as it would be for another model. One that names no model stays as it is."""
    pattern = _MODEL_IN_PATH.get(provider_of(path))
    found = re.search(pattern, path) if pattern else None
    return path[: found.start(1)] + quote(model, safe="@") + path[found.end(1) :] if found else path


def public_host(provider: str, path: str) -> str | None:
    """Return a provider's own address. Azure and Bedrock have one per account or region."""
    if provider != VERTEX:
        return _PUBLIC_HOSTS.get(provider)
    named = re.search(r"/locations/([^/]*)", path)
    location = named[1] if named else "global"
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    # Any other location has no host, rather than the global one: data may have to stay there.
    is_region = _VERTEX_REGION.fullmatch(location)
    return f"https://{location}-aiplatform.googleapis.com" if is_region else None


def upstream_url(upstream: str, target: str) -> str:
    """Join an upstream and a request's target. An upstream may be written with its `/v1`."""
    base = upstream.strip().rstrip("/")
    return (base.removesuffix("/v1") if target.startswith("/v1/") else base) + target
