"""A loan agent on OpenAI's client, with its model calls, its tool and its decision recorded.

python examples/loan_agent.py      # needs `pip install openai` and OPENAI_API_KEY
bitexact verify loan-42
"""

import json

import openai

import bitexact

TOOL = {
    "name": "credit_score",
    "description": "Look up an applicant's credit score.",
    "parameters": {"type": "object", "properties": {"applicant": {"type": "string"}}},
}


@bitexact.record_tool
def credit_score(applicant: str) -> int:
    return 712


with bitexact.run("loan-42", workflow="lending", workflow_instance="application-88213") as run:
    client = bitexact.wrap_openai(openai.OpenAI())
    messages = [{"role": "user", "content": "Should user:7f3a9c get a loan of 25,000?"}]
    while True:
        completion = client.chat.completions.create(
            model="gpt-4o", messages=messages, tools=[{"type": "function", "function": TOOL}]
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            score = credit_score(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(score)})
    run.record_decision(output_flags={"is_automated_decision": True})

print(reply.content)
