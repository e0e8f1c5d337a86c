"""A recorded model call as an HTTP server sends it, for the relay and `serve --replay`. No I/O."""

from __future__ import annotations

from bitexact._models.forwarding import error_body
from bitexact._replay.models import Reply

CHUNKED = ("transfer-encoding", "chunked")


def framed(reply: Reply) -> Reply:
    """Send this if it has a status. With `break_off`, wait its patience and then hang up."""
    if reply.status is None and reply.break_off and not reply.patience_s:
        body = error_body(f"cannot reach the upstream ({reply.break_off[0]})")
        reply = Reply(502, [("content-type", "application/json")], body)
    # A body that broke off goes as a chunk, with no last one, so that its end is an error. Given a
    # length that is too long instead, boto3 would wait for the rest before it read any of it.
    framing = CHUNKED if reply.break_off else ("content-length", str(len(reply.body)))
    return reply._replace(headers=[*reply.headers, framing])
