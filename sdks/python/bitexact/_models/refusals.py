"""What an error's headers tell a client to do, as `meta` and as headers again. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

# boto3 takes the class of its exception from this one, and Bedrock's body does not repeat it.
_CODE_HEADER = "x-amzn-errortype"
_CODE = re.compile(r"[A-Za-z]{1,64}")
# OpenAI's and Anthropic's clients obey this one, whatever the status is.
_RETRY_HEADER = "x-should-retry"


def as_meta(headers: Mapping[str, str]) -> dict[str, object]:
    """The code is a bare name, with neither its namespace nor the address that may follow it."""
    code = headers.get(_CODE_HEADER, "").partition(":")[0].rpartition("#")[2]
    return {
        "error_code": code if _CODE.fullmatch(code) else None,
        "should_retry": {"true": True, "false": False}.get(headers.get(_RETRY_HEADER, "")),
    }


def as_headers(meta: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """`meta` comes from a pack, so it is not trusted."""
    # The record has the retry, if there was one, so there is nothing to wait for.
    yield "retry-after-ms", "1"
    code, should_retry = meta.get("error_code"), meta.get("should_retry")
    if isinstance(code, str) and _CODE.fullmatch(code):
        yield _CODE_HEADER, code
    if isinstance(should_retry, bool):
        yield _RETRY_HEADER, str(should_retry).lower()
