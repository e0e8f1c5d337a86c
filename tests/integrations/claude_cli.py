"""The Claude Agent SDK's bundled CLI, driven against the fake model server."""

import json
import os
from unittest import mock

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

from tests.support import offline
from tests.support.model_server import Reply


def calls(*uses):
    """A model's reply that asks for each of these (tool, input) pairs at once."""
    message = {"id": f"msg_{os.urandom(4).hex()}", "type": "message", "role": "assistant"}
    message.update(model="fake", content=[], usage={"input_tokens": 1, "output_tokens": 1})
    events = [{"type": "message_start", "message": message}]
    for index, (name, args) in enumerate(uses):
        block = {"type": "tool_use", "id": f"toolu_{os.urandom(4).hex()}", "name": name}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | {"input": {}}},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 1}}
    events += [{"type": "message_delta", **ending}, {"type": "message_stop"}]
    chunks = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
    return Reply(chunks, content_type="text/event-stream", streamed=True)


async def converse(model, scratch, **options):
    """Run one turn and return its result. The CLI has no built-in tools but those in `tools`."""
    home = scratch / "claude-home"
    home.mkdir(exist_ok=True)
    # The SDK hands its whole environment to the CLI.
    clean = {
        **offline.environment(scratch),
        **{name: value for name, value in os.environ.items() if name.startswith("BITEXACT_")},
        "PATH": os.defpath,
        "HOME": str(home),
        "TMPDIR": str(home),
        "ANTHROPIC_API_KEY": "test",
        "ANTHROPIC_BASE_URL": model.url,
        "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK": "1",
    }
    settings = {"tools": [], "setting_sources": [], "permission_mode": "default", "cwd": home}
    with mock.patch.dict(os.environ, clean, clear=True):
        async with ClaudeSDKClient(options=ClaudeAgentOptions(**settings | options)) as client:
            await client.query("Decide the claim.")
            messages = [message async for message in client.receive_response()]
    assert isinstance(messages[-1], ResultMessage)
    return messages[-1]
