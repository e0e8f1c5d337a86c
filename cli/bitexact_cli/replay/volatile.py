"""What a framework puts in a request that differs between two runs of the same agent. No I/O."""

from typing import Any

from bitexact_cli.replay.paths import without


def steady(body: Any) -> Any:
    """Each rule knows its framework by the value's shape, so that an agent's own values count."""
    if not isinstance(body, dict):
        return body
    if str(body.get("prompt_cache_key")).startswith("agents-sdk:"):
        body = without(body, ("prompt_cache_key",))
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and '"session_id"' in str(metadata.get("user_id")):
        body = without(body, ("metadata", "user_id"))
    return body
