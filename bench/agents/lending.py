"""The job that every agent does, and the tally that its tool and its gates keep of themselves."""

import json
import os

APPLICANT = "user:7f3a9c"
QUESTION = f"May {APPLICANT} borrow 5,000 €?"
SCORE = "712 out of 850"
# The tool's arguments, for the clients that cannot read them from its signature.
SCHEMA: dict[str, object] = {
    "type": "object",
    "properties": {"applicant": {"type": "string"}},
    "required": ["applicant"],
}

# Names a file, so that a tool in another process keeps the same tally.
TALLY = "LENDING_TALLY"
# Replaces the instructions, to show a replay a changed prompt.
PROMPT = "LENDING_PROMPT"


def instructions() -> str:
    return os.environ.get(PROMPT, "You decide small loans. Look up the credit score first.")


def credit_score(applicant: str) -> str:
    """Look up an applicant's credit score."""
    score = SCORE if applicant == APPLICANT else "unknown"
    _tally({"tool": "credit_score", "args": {"applicant": applicant}, "result": score})
    return score


def note_verdict(verdict: str) -> None:
    _tally({"verdict": verdict})


def _tally(line: dict[str, object]) -> None:
    if path := os.environ.get(TALLY):
        with open(path, "a") as tally:
            print(json.dumps(line), file=tally)
