"""What viewer-api asks of the coverage service, which alone writes its tables."""

import msgspec


class Refresh(msgspec.Struct, tag=True):
    """Take in every fact that is committed, and evaluate the alerts."""


class Rebuild(msgspec.Struct, tag=True):
    """Start a rebuild, or ask how it stands. Every replica hears this, and the named one acts."""

    replica: str
    job: str


class Difference(msgspec.Struct):
    # `source`, `run_starts` or `open_run`.
    row: str
    # The parts that name it.
    subject: dict[str, str]
    # The columns that differed, or `missing` or `unfounded` for a whole row.
    fields: list[str]


class Rebuilt(msgspec.Struct):
    sources: int = 0
    # False if the stored rows could not be brought up to date, and so were only replaced.
    compared: bool = True
    differed: int = 0
    # The first of those that differed.
    differences: list[Difference] = []
    # Entries that are gone or malformed, so the new rows may lack what they said.
    unreadable_entries: int = 0


class Answer(msgspec.Struct):
    replica: str
    # While it is false, ask again.
    finished: bool
    done: int = 0
    total: int = 0
    # A finished rebuild without one has failed.
    rebuilt: Rebuilt | None = None


encode = msgspec.json.Encoder().encode
decode_question = msgspec.json.Decoder(Refresh | Rebuild).decode
decode_answer = msgspec.json.Decoder(Answer).decode
