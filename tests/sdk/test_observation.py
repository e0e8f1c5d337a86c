"""What an `http_call` keeps of a call's credentials, and what it says of a stream's end."""

import base64
import json

import pytest

from bitexact._models.observation import ABANDONED, OK, Observation

SSE = "text/event-stream"
BEDROCK = "application/vnd.amazon.eventstream"
TOOL = (
    '{"type":"mcp", "server_url" : "https://x.invalid/mcp?v=1&api_key=SECRET-0001",\n'
    ' "headers":{"X-Auth-Token":"SECRET-0002", "Tenant":"}\\"SECRET3", "Pin":7}, "n":1.10}'
)
CLEAN_TOOL = (
    '{"type":"mcp", "server_url" : "https://x.invalid/mcp?v=1&api_key=REDACTED",\n'
    ' "headers":{"X-Auth-Token":"REDACTED", "Tenant":"REDACTED", "Pin":"REDACTED"}, "n":1.10}'
)


def observed(request, response, content_type="application/json", *, status=200, key="k", path=""):
    seen = Observation("POST", f"http://h/v1{path}", [("authorization", f"Bearer {key}")])
    seen.request.add(request.encode())
    seen.answered(status, {"content-type": content_type}, None)
    seen.response.add(response if isinstance(response, bytes) else response.encode())
    return seen


def entry_of(seen, error=None, status=OK):
    entry = seen.entry(seen.ending(status, error), "outside")
    assert seen.request_as_recorded()[1] == entry.fields["request"]
    return entry.meta, {name: json.loads(text) for name, text in entry.fields.items()}


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)


def bedrock(payload):
    body = json.dumps({"bytes": base64.b64encode(json.dumps(payload).encode()).decode()}).encode()
    return (16 + len(body)).to_bytes(4, "big") + bytes(8) + body + bytes(4)


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f'{{"tools": [{TOOL},{TOOL}]}}', f'{{"tools": [{CLEAN_TOOL},{CLEAN_TOOL}]}}'),
        (sse(f'{{"response":{{"tools":[{TOOL}'), sse(f'{{"response":{{"tools":[{CLEAN_TOOL}')),
        ('{"tools":[{"headers":{"A":"SECR', '{"tools":[{"headers":{"A":"REDACTED'),
        (
            '{"mcp_servers":[{"url":"https:\\/\\/u:SECRET@x.invalid?a=1\\u0026token=SECRET"}]}',
            '{"mcp_servers":[{"url":"https://x.invalid?a=1&token=REDACTED"}]}',
        ),
        ('{"mcp_servers":[{"url":"http://[?key=SECRET"}]}', '{"mcp_servers":[{"url":"REDACTED"}]}'),
        (
            '{"mcpServers":[{"streamableHttpTransport":{"headers":{"A":"SECRET"}}}]}',
            '{"mcpServers":[{"streamableHttpTransport":{"headers":{"A":"REDACTED"}}}]}',
        ),
    ],
)
def test_a_hosted_tools_credentials_go_and_every_other_byte_stays(body, left):
    meta, fields = entry_of(observed(body, body))
    assert (fields["request"], fields["response"]) == (left, left)
    assert meta["credentials_removed"] is True


@pytest.mark.parametrize(
    "body",
    [
        '{"tools":[{"parameters":{"properties":{"headers":{"type":"object"}}}}]}',
        '{"content":[{"type":"tool_use","input":{"url":"http://h?code=7","headers":{"A":"b"}}}]}',
        '{"tools":[{"type":"mcp","server_url":"https:\\/\\/x.invalid\\/mcp","headers":null}]}',
        json.dumps({"input": '{"tools":[{"headers":{"A":"b"}}]}', "headers": ["Name"]}),
        ']]}"headers":',
    ],
)
def test_headers_and_urls_that_are_content_stay(body):
    meta, fields = entry_of(observed(body, body))
    assert (fields["request"], fields["response"], meta["credentials_removed"]) == (
        body,
        body,
        None,
    )


def test_an_errors_echo_of_a_hosted_tools_credentials_goes():
    echo = "x.invalid/mcp?api_key=SECRET-0001 refused SECRET-0002"
    _, fields = entry_of(observed(f'{{"tools":[{TOOL}]}}', echo, status=424), OSError(echo))
    assert "SECRET" not in str(fields)


@pytest.mark.parametrize("key", ["anything", "not-needed", "Placeholder", "NO_KEY_SET", "12345678"])
def test_a_placeholder_key_is_removed_from_errors_alone(key):
    text = json.dumps({"model": key, "input": f"Do not approve {key} over 5000"})
    meta, fields = entry_of(observed(text, text, key=key, path=f"/{key}"))
    assert fields == {"url": f"http://h/v1/{key}", "request": text, "response": text}
    assert (meta["model"], meta["credentials_removed"]) == (key, None)

    for refusal in (
        observed(text, f"bad {key}", status=401, key=key),
        observed(text, sse({"error": f"bad {key}"}), SSE, key=key),
    ):
        _, fields = entry_of(refusal, OSError(f"bad {key}"))
        assert (fields["request"], fields["error"]["message"]) == (text, "bad REDACTED")
        assert "bad REDACTED" in fields["response"]


@pytest.mark.parametrize("key", ["sk-test-4f9a1c77d2", "qwhzkrtplmxcvbnasdfgjqwe", "aBcDeFgHiJ"])
def test_a_real_key_is_removed_everywhere(key):
    _, fields = entry_of(observed(f"my {key}", f"your {key}", key=key))
    assert (fields["request"], fields["response"]) == ("my REDACTED", "your REDACTED")


DELTA = {"choices": [{"delta": {"content": '"finish_reason":"stop"'}, "finish_reason": None}]}


@pytest.mark.parametrize(
    ("stream", "content_type", "incomplete"),
    [
        (sse(DELTA), SSE, True),
        ("", SSE, True),
        (sse({"type": "message_start", "message": {"stop_reason": None}}), SSE, True),
        (sse({"type": "response.created"}, '{"type":"response.completed","resp'), SSE, True),
        (bedrock({"type": "content_block_delta"}), BEDROCK, True),
        (sse(DELTA, "[DONE]"), SSE, None),
        (sse(*[DELTA] * 5, {"choices": [{"finish_reason": "stop"}]}), SSE, None),
        (sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}), SSE, None),
        (sse({"type": "message_stop"}), SSE, None),
        (sse({"type": "response.completed"}), SSE, None),
        (sse({"candidates": [{"finishReason": "STOP"}]}), SSE, None),
        (sse({"type": "transcript.text.done"}), SSE, None),
        (bedrock({"delta": {"stop_reason": "end_turn"}}), BEDROCK, None),
        ("{}", "application/json", None),
    ],
)
def test_a_stream_with_no_last_event_and_no_finish_reason_is_incomplete(
    stream, content_type, incomplete
):
    meta, fields = entry_of(observed("{}", stream, content_type))
    assert (meta["status"], meta["incomplete"], "error" in fields) == ("ok", incomplete, False)


def test_geminis_streamed_array_can_be_incomplete_and_an_abandoned_call_is_not():
    seen = observed("{}", '[{"candidates":[]}', path="/models/m:streamGenerateContent")
    assert entry_of(seen)[0]["incomplete"] is True
    assert entry_of(seen, status=ABANDONED)[0]["incomplete"] is None
