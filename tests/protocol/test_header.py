import pytest

from bitexact_protocol.errors import FormatError
from bitexact_protocol.header import read_header


def header(members):
    return b'{"v":1,"kind":"gap","prov":"recorder",' + members + b"}"


@pytest.mark.parametrize(
    "text",
    [
        b'{"meta": {"cause": "x"}, "prov": "recorder", "kind": "gap", "v": 1}',
        header(b'"meta":{"cause":"x"},"later":{"cause":[1]}'),
        header(b'"meta":{"cause":"\\u0078","quote":"\\u0022","number":1e9}'),
        header(b'"meta":{"cause":"x","text":"' + b"[{" * 99 + b'"}'),
    ],
)
def test_any_spelling_of_a_header_is_read(text):
    assert read_header(text).meta["cause"] == "x"


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (b'"kind":"seal"', "twice"),
        (b'"\\u006bind":"seal"', "twice"),
        (b'"meta":{"a":1,"a":2}', "twice"),
        (b'"meta":{"a":1,"a":"\\u0022\\u0022"}', "twice"),
        (b'"later":[{"a":1,"a":1}]', "twice"),
        (b'"later":"\xff"', "UTF-8"),
        (b'"later":' + b"[" * 32 + b"]" * 32, "nests"),
        (b'"later":"' + b"a" * 65_536 + b'"', "larger"),
        (b'"seq":"1"', "malformed"),
    ],
    ids=range(9),
)
def test_a_header_that_readers_could_differ_on_is_refused(members, cause):
    with pytest.raises(FormatError, match=cause):
        read_header(header(members))
