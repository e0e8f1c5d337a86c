"""What the bodies of a model call say about it: model, token counts, and how it ended. No I/O."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bitexact._models import eventstream

_MAX_COUNT = 2**53 - 1

# Each of our counts, and the paths under which providers state it.
_COUNTS = {
    "input_tokens": (
        "input_tokens",
        "prompt_tokens",
        "promptTokenCount",
        "inputTokens",
        "inputTokenCount",
    ),
    "output_tokens": (
        "output_tokens",
        "completion_tokens",
        "candidatesTokenCount",
        "outputTokens",
        "outputTokenCount",
    ),
    "cache_read_tokens": (
        "cache_read_input_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_tokens_details.cached_tokens",
        "cachedContentTokenCount",
        "cacheReadInputTokens",
        "cacheReadInputTokenCount",
    ),
    "cache_write_tokens": (
        "cache_creation_input_tokens",
        "cacheWriteInputTokens",
        "cacheWriteInputTokenCount",
    ),
    "reasoning_tokens": (
        "output_tokens_details.reasoning_tokens",
        "completion_tokens_details.reasoning_tokens",
        "thoughtsTokenCount",
    ),
}
# Bedrock's InvokeModel passes a model's own body on, and counts beside it.
_COUNT_HEADERS = {
    "input_tokens": "x-amzn-bedrock-input-token-count",
    "output_tokens": "x-amzn-bedrock-output-token-count",
    "cache_read_tokens": "x-amzn-bedrock-cache-read-input-token-count",
    "cache_write_tokens": "x-amzn-bedrock-cache-write-input-token-count",
}
_BEDROCK_METRICS = "amazon-bedrock-invocationMetrics"
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_ERROR_EVENTS = ("error", "response.failed")
_DONE = b"[DONE]"
# Most events only carry a few more characters, and parsing those would be most of a call's cost.
_SAYS_SOMETHING = re.compile(
    rb'"(?:(?:usage(?:Metadata)?|error)"(?!: ?null)|message_stop"'
    rb'|response\.(?:completed|incomplete|failed)")'
)
# A finish reason, as each format names it, or the last event of a stream that has none.
_WHY_IT_STOPPED = re.compile(
    rb'"(?:(?:finish|stop|block|done|completion)_?[rR]eason"\s{0,8}:\s{0,8}"[^"]'
    rb"|(?:transcript\.text\.done|speech\.audio\.done|image_(?:generation|edit)\.completed"
    rb'|interaction\.completed?)")'
)
# These name the model and the response. Azure sends one with neither first.
_OPENING_EVENTS = 3


class Reading(NamedTuple):
    """`failed` is an error reported inside a stream; `finished`, that a stream's end was seen."""

    model: str | None
    tokens: dict[str, int]
    failed: bool = False
    finished: bool = False
    response_id: str | None = None


def model_in_request(body: bytes) -> str | None:
    return _string(_parse(body), "model")


def read_response(body: bytes, content_type: str | None) -> Reading:
    """Read a body or a stream, whole or cut short. Whatever is not understood says nothing."""
    if _is_of_type(content_type, eventstream.CONTENT_TYPE):
        return _read_bedrock_stream(body)
    if not is_event_stream(content_type):
        document = _parse(body)
        return _read(document if isinstance(document, list) else [document])
    payloads = list(event_data(body))
    telling = filter(_SAYS_SOMETHING.search, payloads[_OPENING_EVENTS:])
    documents = [_parse(payload) for payload in (*payloads[:_OPENING_EVENTS], *telling)]
    kinds = {_string(document, "type") for document in documents}
    return _read(documents)._replace(
        failed=any(_at(d, "error") for d in documents) or not kinds.isdisjoint(_ERROR_EVENTS),
        finished=_DONE in payloads or not kinds.isdisjoint(_LAST_EVENTS),
    )


def tokens_in_headers(headers: Mapping[str, str]) -> dict[str, int]:
    stated = {name: headers.get(header, "") for name, header in _COUNT_HEADERS.items()}
    return {name: int(text) for name, text in stated.items() if text.isdecimal() and len(text) < 16}


def is_event_stream(content_type: str | None) -> bool:
    return _is_of_type(content_type, "text/event-stream")


def is_stream(content_type: str | None, path: str) -> bool:
    """Gemini may stream one long JSON array, which only the path tells."""
    is_binary = _is_of_type(content_type, eventstream.CONTENT_TYPE)
    return is_binary or is_event_stream(content_type) or path.endswith(":streamGenerateContent")


def says_why_it_stopped(stream: bytes) -> bool:
    """A text that the model wrote cannot pass for this, since its quotes are escaped."""
    return _WHY_IT_STOPPED.search(stream) is not None or any(
        _WHY_IT_STOPPED.search(_from_base64(_string(_parse(payload), "bytes")))
        for _, payload in eventstream.messages(stream)
    )


def ends_with_done(tail: bytes) -> bool:
    """Tell whether a stream so far ends with the marker at which OpenAI's clients stop reading."""
    return re.search(rb"(?:^|[\r\n])data: ?\[DONE\](?:\n\n|\r\n\r\n)\Z", tail) is not None


def event_data(stream: bytes) -> Iterator[bytes]:
    """Yield the data of each server-sent event."""
    data: list[bytes] = []
    for line in [*stream.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif not line and data:
            yield b"\n".join(data)
            data = []


def _is_of_type(content_type: str | None, media_type: str) -> bool:
    return (content_type or "").strip().lower().startswith(media_type)


def _read_bedrock_stream(body: bytes) -> Reading:
    documents = []
    failed = finished = False
    for headers, payload in eventstream.messages(body):
        failed |= headers.get(b":message-type") in (b"exception", b"error")
        if headers.get(b":event-type") == b"metadata":  # Converse ends with this one.
            documents.append(_parse(payload))
            finished = True
        elif headers.get(b":event-type") == b"chunk":  # InvokeModel wraps the model's own events.
            documents.append(_parse(_from_base64(_string(_parse(payload), "bytes"))))
            if metrics := _at(documents[-1], _BEDROCK_METRICS):
                documents.append({"usage": metrics})
                finished = True
    return _read(documents)._replace(failed=failed, finished=finished)


def _from_base64(text: str | None) -> bytes:
    try:
        return base64.b64decode(text or "")
    except ValueError:
        return b""


def _read(documents: list[Any]) -> Reading:
    model = response_id = None
    tokens: dict[str, int] = {}
    for document in documents:
        for part in (document, _at(document, "response"), _at(document, "message")):
            model = model or _string(part, "model") or _string(part, "modelVersion")
            response_id = response_id or _string(part, "id") or _string(part, "responseId")
            if usage := _at(part, "usage") or _at(part, "usageMetadata"):
                tokens.update(_counts(usage))  # A stream restates its totals; the last stands.
    return Reading(model, tokens, response_id=response_id)


def _counts(usage: object) -> Iterator[tuple[str, int]]:
    for name, paths in _COUNTS.items():
        for path in paths:
            count = _at(usage, *path.split("."))
            if type(count) is int and 0 <= count <= _MAX_COUNT:
                yield name, count
                break


def _at(document: Any, *path: str) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _string(document: object, name: str) -> str | None:
    value = _at(document, name)
    return value if isinstance(value, str) and value else None


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
