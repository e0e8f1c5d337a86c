"""A LangGraph agent on the fake model server, and the replies that steer it."""

import asyncio
import json

import openai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

import bitexact
from tests.support.model_server import Reply

QUESTION = {"messages": [("user", "Decide claim 881")]}


def chat(url, **options):
    # LangChain shares one pool between clients, whose connections would outlive each event loop.
    options["default_headers"] = {"Connection": "close"}
    return ChatOpenAI(model="gpt-4o", base_url=f"{url}/v1", api_key="test", **options)


def wrapped_chat(url, **options):
    where = {"base_url": f"{url}/v1", "api_key": "test"}
    plain = bitexact.wrap_openai(openai.OpenAI(**where))
    awaited = bitexact.wrap_openai(openai.AsyncOpenAI(**where))
    return chat(
        url,
        root_client=plain,
        client=plain.chat.completions,
        root_async_client=awaited,
        async_client=awaited.chat.completions,
        **options,
    )


def ask(llm, tools, *handlers, awaited=False, **options):
    """Return the agent's messages, without the ids that differ from run to run."""
    agent, config = create_agent(llm, tools, **options), {"callbacks": list(handlers)}
    if awaited:
        state = asyncio.run(agent.ainvoke(QUESTION, config))
    else:
        state = agent.invoke(QUESTION, config)
    return [message.content for message in state["messages"]]


def calling(*calls):
    """A chat completion that asks for several tools at once, each as a name and its arguments."""
    tool_calls = [
        {"id": f"call_{n}", "type": "function", "function": {"name": t, "arguments": json.dumps(a)}}
        for n, (t, a) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": None, "tool_calls": tool_calls}
    choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    document = {"id": "chatcmpl-tools", "model": "gpt-4o", "created": 1, "choices": choices}
    return Reply([json.dumps(document).encode()])


def entries(collector, *kinds):
    """Return the kind and provenance of each entry of these kinds."""
    return [(e["kind"], e["prov"]) for e in collector.events() if e["kind"] in kinds]
