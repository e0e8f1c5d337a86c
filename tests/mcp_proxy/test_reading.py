"""Finding and reading messages, however their bytes are cut up and however large they are."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitexact._values import Oversize
from bitexact_cli.errors import CommandError
from bitexact_cli.mcp_proxy import addresses, framing
from bitexact_cli.mcp_proxy.framing import Edges, EventStream, Lines
from bitexact_cli.mcp_proxy.messages import messages_in


def cut(content, sizes):
    for size in sizes:
        if piece := content[:size]:
            yield piece
        content = content[size:]
    if content:
        yield content


SIZES = st.lists(st.integers(1, 9), max_size=40)


@given(st.lists(st.binary(max_size=30).map(lambda b: b.replace(b"\n", b""))), SIZES)
def test_lines_pass_on_every_byte_and_digest_those_past_the_limit(monkeypatch, texts, sizes):
    monkeypatch.setattr(framing, "MAX_MESSAGE_BYTES", 12)
    stream, lines = b"\n".join(texts), Lines()
    steps = [step for piece in cut(stream, sizes) for step in lines.feed(piece)] + [lines.finish()]
    assert b"".join(content for _, content in steps) == stream
    frames = [frame for frame, _ in steps if frame is not None]
    for frame, text in zip(frames, stream.split(b"\n"), strict=True):
        if len(text) <= 12:
            assert frame == text
        else:
            assert frame.whole == (len(text), hashlib.sha256(text).hexdigest())
            assert text.startswith(frame.head)
            assert frame.tail == text


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), SIZES)
def test_events_are_found_with_any_line_ending_and_any_cuts(ending, sizes):
    text = b'\xef\xbb\xbfdata:{"a":\ndata: 1}\n\n: ping\n\ndata: 0\nevent: other\n\n'
    text += b'event: message\ndata: [2]\n\ndata: "never ended"\n'
    events = EventStream()
    frames = [f for piece in cut(text.replace(b"\n", ending), sizes) for f in events.feed(piece)]
    assert [json.loads(frame) for frame in frames] == [{"a": 1}, [2]]
    assert not events.is_resumable
    events.feed(b"id: 7" + ending)
    assert events.is_resumable


@pytest.mark.parametrize(
    "order", [("jsonrpc", "id", "result"), ("result", "jsonrpc", "id"), ("id", "result", "jsonrpc")]
)
def test_the_edges_of_an_answer_give_its_own_id(order):
    members = {"jsonrpc": "2.0", "id": "7", "result": {"id": 1, "text": "x" * 9999, "n": {"id": 2}}}
    text = json.dumps({name: members[name] for name in order}).encode()
    assert messages_in(Edges.of(text)) == [members | {"result": Oversize.of(text)}]


@pytest.mark.parametrize("value", [b"[" * 99_999 + b"]" * 99_999, b"9" * 9999])
def test_json_that_python_will_not_read_is_known_by_its_edges(value):
    text = b'{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"v":%b}}}' % value
    (message,) = messages_in(text)
    assert (message["id"], message["params"]["name"]) == (1, "t")
    assert message["params"]["arguments"] == Oversize.of(text)


@pytest.mark.parametrize(
    "text", [b'\xef\xbb\xbf{"id":1}', b' {"id":1}\r', b'{"id":1,"x":"\xff\t"}', b'[{"id":1},7]']
)
def test_what_a_lenient_server_would_read_is_read(text):
    assert [message["id"] for message in messages_in(text)] == [1]


@pytest.mark.parametrize(
    ("upstream", "path", "query", "expected"),
    [
        ("http://s.test/v1/mcp?k=1", "/mcp", b"a=2", "http://s.test/v1/mcp?k=1&a=2"),
        ("http://s.test/mcp", "/../admin", b"", "http://s.test/mcp"),
        ("http://s.test/mcp", "/.well-known/../admin", b"", "http://s.test/mcp"),
        ("http://s.test/mcp", "/.well-known/oauth/mcp", b"", "http://s.test/.well-known/oauth/mcp"),
        ("http://s.test/m?k=1", "/.well-known/oauth", b"", "http://s.test/.well-known/oauth"),
        ("http://s.test", "/mcp", b"", "http://s.test/mcp"),
        ("http://s.test", "//other.test/mcp", b"", "http://s.test//other.test/mcp"),
        ("http://s.test", "@other.test/", b"", "http://s.test/@other.test/"),
    ],
)
def test_a_request_goes_to_the_upstream_whatever_it_names(upstream, path, query, expected):
    assert str(addresses.destination(addresses.upstream_url(upstream), path, query)) == expected


def test_an_address_to_listen_on_is_read_as_people_type_it():
    for text in ("7473", ":7473", "127.0.0.1:7473", " http://127.0.0.1:7473/ "):
        assert addresses.listen_address(text) == ("127.0.0.1", 7473)
    assert addresses.listen_address("[::1]:0") == ("::1", 0)
    for text in ("localhost", "99999", "127.0.0.1:80/mcp", "a:b"):
        with pytest.raises(CommandError, match="--listen takes"):
            addresses.listen_address(text)
