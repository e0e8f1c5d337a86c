"""Where a body tells a provider how to reach a hosted tool, such as an MCP server. No I/O.

It reads tokens rather than a document, so a stream or a body that was cut short reads the same.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

URL = "url"
HEADER = "header"
TOKEN = "token"

# Most bodies have none of these, in lowercase, and are not read any further.
_HINTS = (b'"mcp', b'headers"')
# The members that hold tools. A `headers` anywhere else, as in a tool's schema, is content.
_TOOLS = frozenset({b"tools", b"mcpservers", b"streamablehttptransport"})
_PARTS = {
    b"url": URL,
    b"serverurl": URL,
    b"headers": HEADER,
    b"extraheaders": HEADER,
    b"authorization": TOKEN,
    b"authorizationtoken": TOKEN,
}
_TOKEN = re.compile(
    rb'"(?P<text>[^"\\\n]*(?:\\.[^"\\\n]*)*)(?:"(?P<colon>\s*:)?)?|[][{}]|-?[0-9][0-9.eE+-]*'
)


class Setting(NamedTuple):
    """One value, and the bytes that it takes: a string's are those between its quotes."""

    part: str
    name: str
    value: str
    start: int
    end: int
    is_string: bool


def settings_in(body: bytes, lowercase: bytes) -> Iterator[Setting]:
    if not any(hint in lowercase for hint in _HINTS):
        return
    # For each open bracket: the member that it is, or is an item of, and whether that is headers.
    around: list[tuple[bytes, bool]] = [(b"", False)]
    name: bytes | None = None
    for token in _TOKEN.finditer(body):
        if token["colon"]:
            name = token["text"]
            continue
        owner, in_headers = around[-1]
        part = HEADER if in_headers else None
        if name and not part and owner in _TOOLS:
            part = _PARTS.get(_plain(name))
        first = body[token.start()]
        if first in b"[{":
            around.append((owner if name is None else _plain(name), part == HEADER))
        elif first in b"]}":
            del around[max(len(around) - 1, 1) :]
        elif part:
            is_string = token["text"] is not None
            start, end = token.span("text" if is_string else 0)
            yield Setting(part, _text(name or b""), _text(body[start:end]), start, end, is_string)
        name = None


def _plain(name: bytes) -> bytes:
    return name.lower().replace(b"_", b"")


def _text(escaped: bytes) -> str:
    text = escaped.decode(errors="replace")
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text
