"""Builds well-signed evidence in memory, with hooks to spoil one thing at a time."""

import io
import json
import random
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import msgspec

from bitexact_protocol import bag, pack
from bitexact_protocol.batch import BatchNote
from bitexact_protocol.chain import entry_hash, genesis
from bitexact_protocol.commitment import commit_to
from bitexact_protocol.encoding import to_base64
from bitexact_protocol.header import Members, header_digest
from bitexact_protocol.keys import PrivateKey
from bitexact_protocol.log import Checkpoint, head_leaf
from bitexact_protocol.merkle import Tree, leaf_hash
from bitexact_protocol.names import Execution
from bitexact_protocol.note import sign_note
from bitexact_protocol.pack_writer import write_pack

# Annotated, unlike other test code, because the benchmark imports it.
Json = dict[str, Any]
Files = dict[str, bytes]

encode = msgspec.json.encode


def key(name: str, seed: str = "") -> PrivateKey:
    return PrivateKey(name, sha256(f"{name}/{seed}".encode()).digest())


RECORDER = key("recorder.example/log")
HOST = key("host-1")
EXEC = "5be1c0de00112233"
SOURCE = "9f2c4e6a8b0d1f35"
AT = "2026-12-25T09:14:22.123456Z"
FIRST_TS = 1_798_190_062_000_000

_random = random.Random(0)


@dataclass
class Entry:
    """An entry before it is chained. `signer` is the host key that puts it in a batch."""

    header: str
    openings: Json = field(default_factory=dict)
    signer: PrivateKey | None = None
    ts: int | None = None


def entry(
    kind: str,
    meta: Json | None = None,
    fields: Json | None = None,
    *,
    signer: PrivateKey | None = None,
    prov: str = "recorder",
    **members: Any,
) -> Entry:
    """A header in the collector's member order. A field given as bytes is its JSON text."""
    openings, commitments = {}, {}
    for name, value in (fields or {}).items():
        salt, text = _random.randbytes(16), value if isinstance(value, bytes) else encode(value)
        commitments[name] = commit_to(text, salt)
        if members.get("custody", {}).get(name) != "hash-only":
            openings[name] = {"salt": salt.hex(), "value": text.decode()}
    members = {"v": 1, "kind": kind, "prov": prov, "meta": meta, "fields": commitments, **members}
    ordered = dict.fromkeys(Members.__struct_fields__) | members
    header = {name: value for name, value in ordered.items() if value not in (None, {})}
    return Entry(encode(header).decode(), openings, signer)


def event(
    kind: str,
    meta: Json | None = None,
    fields: Json | None = None,
    *,
    signer: PrivateKey = HOST,
    **members: Any,
) -> Entry:
    """A host's entry."""
    defaults = {"host": signer.public.name, "at": AT, "prov": "observed", "via": "sdk-python"}
    return entry(kind, meta, fields, signer=signer, **defaults | members)


class Run:
    def __init__(self, run: str = "loan-42", execution: str = EXEC) -> None:
        self.id, self.exec = run, execution
        self.chain = Execution(run, execution).chain
        self.custody_chain = Execution(run, execution).custody
        self.entries: list[Entry] = []
        # What the custody chain holds before the `exported` entry.
        self.custody: list[Entry] = []
        # Changes to the `exported` entry's meta, or None to leave the entry out.
        self.exported: Json | None = {}
        self._next: dict[str, int] = {}

    def event(
        self, *what: Any, source: str = SOURCE, seq: int | None = None, **members: Any
    ) -> Entry:
        """An event of this run with its source's next number, not yet on any chain."""
        seq = self._next.get(source, 0) if seq is None else seq
        self._next[source] = seq + 1
        ids: Json = {"run": self.id, "exec": self.exec, "source": source, "seq": seq}
        return event(*what, **ids | members)

    def add(self, *what: Any, **members: Any) -> Self:
        self.entries.append(self.event(*what, **members))
        return self

    def open(self) -> Self:
        return self.add("run_meta", {"workflow": "lending"}, {"principal": "desk-7"})

    def call(self, result: Any = 712, **members: Any) -> Self:
        fields = {"args": {"applicant": "A-17"}, "result": result}
        return self.add("tool_call", {"tool": "credit_score", "status": "ok"}, fields, **members)

    def end(self) -> Self:
        return self.add("run_end", {"status": "ok"}, end=True)

    def record(self, kind: str, meta: Json) -> Self:
        self.entries.append(entry(kind, meta))
        return self

    def seal(self) -> Self:
        return self.record("seal", {"by": "run_end"})


def whole_run(*ids: str) -> Run:
    """Steps 0 to 5: run_meta, three tool calls, run_end and the seal."""
    return Run(*ids).open().call().call().call().end().seal()


def chained(name: str, entries: Iterable[Entry]) -> Iterator[Json]:
    """Yield the entries as the lines of a chain, without their batches."""
    previous = genesis(name)
    for step, each in enumerate(entries):
        ts = FIRST_TS + step if each.ts is None else each.ts
        previous = entry_hash(previous, step, ts, header_digest(each.header.encode()))
        line = {"step": step, "ts": ts, "hash": previous.hex(), "header": each.header}
        yield line | {"openings": dict(each.openings)} if each.openings else line


def head_of(name: str, entries: Iterable[Entry]) -> str:
    return str([*chained(name, entries)][-1]["hash"])


def sign_batch(lines: list[Json], signer: PrivateKey, number: int, host: str | None = None) -> str:
    """Put the lines in one batch, which is note `number`. Returns that note."""
    tree = Tree([header_digest(line["header"].encode()) for line in lines])
    for index, line in enumerate(lines):
        proof = [*map(to_base64, tree.inclusion_proof(index))]
        line["batch"] = {"note": number, "index": index, "proof": proof}
    batch = BatchNote(host or signer.public.name, "00000000000000aa", number, len(lines), tree.root)
    return sign_note(batch.text, signer).decode()


def sign_log(claims: list[Json], signer: PrivateKey) -> bytes:
    """Give each claim its leaf and proof. Returns the checkpoint."""
    leaves = [
        head_leaf(each["name"], each["count"], bytes.fromhex(each["head"])) for each in claims
    ]
    tree = Tree([leaf_hash(leaf) for leaf in (b"another chain's leaf", *leaves)])
    for index, claim in enumerate(claims, 1):
        claim.update(leaf=index, proof=[*map(to_base64, tree.inclusion_proof(index))])
    return sign_note(Checkpoint(signer.public.name, len(claims) + 1, tree.root).text, signer)


def pack_signer(signer: PrivateKey = RECORDER) -> Callable[[bytes], bytes]:
    return lambda digest: sign_note(pack.pack_statement(digest), signer)


def json_lines(values: Iterable[Any]) -> bytes:
    return b"".join(encode(value) + b"\n" for value in values)


class Draft:
    """A pack's parts, all consistent. Whatever a test then changes is still signed as a pack."""

    def __init__(
        self,
        *runs: Run,
        ledgers: dict[str, list[Entry]] | None = None,
        recorder: PrivateKey = RECORDER,
        batch_size: int = 4,
    ) -> None:
        self.signer = recorder
        self.successors: list[bytes] = []
        self.extra_files: Files = {}
        chains = {}
        for run in runs:
            chains[run.chain] = run.entries
            custody = list(run.custody)
            if run.exported is not None:
                held = {"count": len(run.entries), "head": head_of(run.chain, run.entries)}
                custody.append(entry("exported", held | {"withheld": []} | run.exported))
            if custody:
                chains[run.custody_chain] = custody
        chains |= ledgers or {}
        self.lines = {name: [*chained(name, entries)] for name, entries in chains.items()}
        self.notes: list[str] = []
        by_signer: dict[PrivateKey, list[Json]] = {}
        for name, entries in chains.items():
            for each, line in zip(entries, self.lines[name], strict=True):
                if each.signer:
                    by_signer.setdefault(each.signer, []).append(line)
        for signer, lines in by_signer.items():
            for start in range(0, len(lines), batch_size):
                batch = lines[start : start + batch_size]
                self.notes.append(sign_batch(batch, signer, len(self.notes)))
        self.claims: dict[str, Json] = {
            name: {
                "name": name,
                "file": f"chains/{number}.jsonl",
                "count": len(lines),
                "head": lines[-1]["hash"],
            }
            for number, (name, lines) in enumerate(self.lines.items())
        }
        self.listing: Json = {
            "v": 1,
            "recorder": recorder.public.vkey,
            "hosts": [signer.public.vkey for signer in by_signer],
            "chains": [*self.claims.values()],
        }
        self._files = {name: claim["file"] for name, claim in self.claims.items()}
        self.checkpoint = sign_log(self.listing["chains"], recorder)

    def payload(self) -> Files:
        files = {
            pack.LISTING_FILE: json.dumps(self.listing).encode(),
            pack.CHECKPOINT_FILE: self.checkpoint,
            pack.BATCHES_FILE: json_lines(self.notes),
        }
        if self.successors:
            files[pack.KEYS_FILE] = json_lines(note.decode() for note in self.successors)
        for name, lines in self.lines.items():
            files[pack.PAYLOAD + self._files[name]] = json_lines(lines)
        return files | self.extra_files

    def files(self) -> Files:
        return signed_bag(self.payload(), self.signer)

    def zip(self) -> bytes:
        """The pack as the product's own writer makes it."""
        payload = ((path, [data]) for path, data in self.payload().items())
        return b"".join(write_pack(payload, pack_signer(self.signer)))

    def store(self) -> "Store":
        return Store(self)


class Store:
    """A draft as `Evidence`."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.recorder, self.hosts = draft.listing["recorder"], draft.listing["hosts"]
        self.checkpoint, self.successors = draft.checkpoint, draft.successors
        self.chains = msgspec.convert(draft.listing["chains"], list[pack.ChainClaim])

    def entries(self, claim: pack.ChainClaim) -> list[pack.EntryLine]:
        return msgspec.convert(self._draft.lines[claim.name], list[pack.EntryLine])

    def batch_note(self, number: int) -> bytes:
        return dict(enumerate(self._draft.notes))[number].encode()


def manifest_of(files: Files, digest: Callable[[bytes], Any] = sha256) -> bytes:
    return "".join(f"{digest(data).hexdigest()}  {path}\n" for path, data in files.items()).encode()


def signed_bag(
    payload: Files, signer: PrivateKey = RECORDER, manifest: bytes | None = None
) -> Files:
    manifest = manifest or manifest_of(payload)
    return {
        pack.DECLARATION_FILE: bag.DECLARATION,
        pack.MANIFEST_FILE: manifest,
        pack.SIGNATURE_FILE: pack_signer(signer)(pack.manifest_digest(manifest)),
        **payload,
    }


def zipped(
    files: Files | list[tuple[Any, bytes]],
    method: int = zipfile.ZIP_DEFLATED,
    level: int | None = None,
) -> bytes:
    """Zip a dict of files, or pairs of a path (or ZipInfo) and its bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=level) as archive:
        for path, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(path, data)
    return buffer.getvalue()


def write_large_pack(
    path: Path, runs: int, calls: int, batch_size: int = 500, source_per_call: bool = False
) -> None:
    """Stream a pack to disk: each run has `calls` tool calls of 1 KiB, and 4 entries more."""
    claims: list[Json] = []
    notes: list[str] = []
    words = [
        "".join(_random.choices("etaoinshrdlucmfwypvbg", k=_random.randint(2, 9)))
        for _ in range(2000)
    ]
    # Far longer than deflate's window, so that it shrinks only as prose does: about by half.
    prose = " ".join(_random.choices(words, k=400_000))

    def text(size: int) -> str:
        start = _random.randrange(len(prose) - size)
        return prose[start : start + size]

    def entries(run: Run) -> Iterator[Entry]:
        yield run.event("run_meta", {"workflow": "lending"}, {"principal": "desk-7"})
        for _ in range(calls):
            meta = {"tool": "lookup", "status": "ok", "duration_us": _random.randrange(10**5)}
            fields = {"args": {"query": text(244)}, "result": {"text": text(757)}}
            if source_per_call:
                ids: Json = {"source": _random.randbytes(8).hex(), "seq": 0, "end": True}
                yield event("tool_call", meta, fields, run=run.id, **ids)
            else:
                yield run.event("tool_call", meta, fields, frame=_random.randbytes(8).hex())
        yield run.event("run_end", {"status": "ok"}, end=True)
        yield entry("seal", {"by": "run_end"})

    def chain(name: str, entries: Iterable[Entry]) -> Iterator[tuple[str, Json]]:
        claim: Json = {"name": name, "file": f"{name}.jsonl"}
        claims.append(claim)
        for line in chained(name, entries):
            claim.update(count=line["step"] + 1, head=line["hash"])
            yield pack.PAYLOAD + claim["file"], line

    def lines() -> Iterator[tuple[str, Json]]:
        for number in range(runs):
            run = Run(f"loan-{number}", _random.randbytes(8).hex())
            yield from chain(run.chain, entries(run))
            held = {"count": claims[-1]["count"], "head": claims[-1]["head"], "withheld": []}
            yield from chain(run.custody_chain, [entry("exported", held)])

    def batched(stream: Iterator[tuple[str, Json]]) -> Iterator[tuple[str, Json]]:
        # With the recorder's two entries a run, this many lines hold about one batch.
        while group := [*islice(stream, batch_size * (calls + 4) // (calls + 2))]:
            hosted = [line for _, line in group if '"host"' in line["header"]]
            if hosted:
                # In order of step, as if the runs had gone on side by side.
                notes.append(sign_batch(sorted(hosted, key=itemgetter("step")), HOST, len(notes)))
            yield from group

    def payload() -> Iterator[tuple[str, Iterable[bytes]]]:
        for file, group in groupby(batched(lines()), key=itemgetter(0)):
            yield file, (encode(line) + b"\n" for _, line in group)
        yield pack.BATCHES_FILE, (encode(note) + b"\n" for note in notes)
        yield pack.CHECKPOINT_FILE, [sign_log(claims, RECORDER)]
        keys = {"v": 1, "recorder": RECORDER.public.vkey, "hosts": [HOST.public.vkey]}
        yield pack.LISTING_FILE, [encode(keys | {"chains": claims})]

    with path.open("wb") as file:
        file.writelines(write_pack(payload(), pack_signer()))
