"""Bus subjects. A host's name is one token of its own, so that a broker can confine it."""

BATCHES = "bitexact.batches"
FACTS = "bitexact.facts"
COMMANDS = "bitexact.commands"
REPORTS = "bitexact.reports"
OUTBOX = "bitexact.outbox"
HEARTBEATS = "bitexact.heartbeats"
COVERAGE = "bitexact.coverage"


def batches(host: str) -> str:
    return f"{BATCHES}.{_token(host)}"


def reports(host: str) -> str:
    return f"{REPORTS}.{_token(host)}"


def heartbeats(host: str) -> str:
    return f"{HEARTBEATS}.{_token(host)}"


def confirmations(host: str, spool: str) -> str:
    return f"bitexact.confirmations.{_token(host)}.{spool}"


def _token(host: str) -> str:
    return host.replace(".", "~")
