"""`capture test` and `capture prove`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitexact_cli.commands.options import Full, Json, RunName, group
from bitexact_cli.errors import FINDING, CommandError
from bitexact_cli.output import counted, note, print_json, print_table, say

if TYPE_CHECKING:
    from bitexact_cli.capture import Effect

capture = group("Try a capture policy, and prove what a hash-only field held.")

_PREVIEW_CHARACTERS = 100


@capture.command("test")
def try_policy(
    run: RunName,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The policy to try. By default, the one in force."),
    ] = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show what a policy would do to each field of a recorded run. It changes nothing."""
    from bitexact_cli.api import connect
    from bitexact_cli.capture import effects_on, entries_of
    from bitexact_collector.policy.file import doubts_about, load_policy
    from bitexact_collector.policy.remembered import with_remembered_policy
    from bitexact_runtime.settings import load_settings

    path = policy or with_remembered_policy(load_settings()).capture_policy
    if path is None:
        raise CommandError("name a policy with --policy, or in BITEXACT_CAPTURE_POLICY")
    rules = load_policy(path)
    with connect() as api:
        summary = api.find_run(run)
        effects = list(effects_on(entries_of(api, summary["ref"]), rules))
    used = {number for effect in effects for number in effect.rules}
    unused = [rule.number for rule in rules if rule.number not in used]
    doubts = doubts_about(rules)
    if as_json:
        fields = list(map(asdict, effects))
        print_json(
            {"run": summary["run"], "fields": fields, "unused_rules": unused, "doubts": doubts}
        )
        return
    print_table(
        ("STEP", "KIND", "FIELD", "RULE", "WOULD BE", "STORED"), (_row(e, full) for e in effects)
    )
    for doubt in doubts:
        note(doubt)
    if unused:
        note(f"no field of this run is decided by rule {', '.join(map(str, unused))}")


@capture.command()
def prove(
    run: RunName,
    value: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The value, as JSON or as plain text.")
    ] = None,
    value_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file that holds it; - reads stdin.")
    ] = None,
    step: Annotated[int | None, typer.Option(min=0, help="Try only this step.")] = None,
    field: Annotated[str | None, typer.Option(help="Try only the fields of this name.")] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The capture key. By default, this host's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show that a value is the one behind a hash-only field. Exits 1 if it is behind none."""
    from bitexact_cli.api import connect, segment
    from bitexact_cli.capture import entries_of, hash_only_fields, spellings_of
    from bitexact_cli.verdicts import Terms, conclude, verify_in_store
    from bitexact_runtime.keyfiles import capture_key_path, read_capture_key
    from bitexact_runtime.settings import load_settings

    spellings = spellings_of(_given(value, value_file))
    with connect() as api:
        secret = read_capture_key(key or capture_key_path(load_settings()))
        summary = api.find_run(run)
        tried = [
            hidden
            for hidden in hash_only_fields(entries_of(api, summary["ref"]))
            if step in (None, hidden.step) and field in (None, hidden.field)
        ]
        terms = Terms(allow_gaps=True)
        verdict = verify_in_store(api, f"runs/{segment(summary['ref'])}", terms)
    if verdict.exit_code:
        conclude(verdict, as_json=as_json)
    if not tried:
        which = "" if step is None and field is None else " of that step and name"
        raise CommandError(f"{summary['run']} has no hash-only field{which}")
    proofs = [proof for hidden in tried if (proof := hidden.opened_by(spellings, secret))]
    if as_json:
        found = list(map(asdict, proofs))
        print_json(
            {"run": summary["run"], "proved": bool(found), "tried": len(tried), "fields": found}
        )
    elif not proofs:
        say(f"not proved: {counted(len(tried), 'hash-only field')} tried, and none held this value")
        note("another capture key gives the same answer, and so do members in another order")
    for proof in () if as_json else proofs:
        say(f"proved: step {proof.step}, {proof.field}, held this value {proof.spelling}")
        say(f"  salt {proof.salt}, commitment {proof.commitment}")
    raise typer.Exit(0 if proofs else FINDING)


def _given(value: str | None, file: Path | None) -> bytes:
    from bitexact_protocol.limits import MAX_EVENT_BYTES

    if value is not None and file is None:
        return value.encode(errors="surrogateescape")
    if file is None or value is not None:
        raise CommandError("give the value with one of --value and --value-file")
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
        content = source.read(MAX_EVENT_BYTES + 1)
    if len(content) > MAX_EVENT_BYTES:
        raise CommandError(f"no field holds more than {MAX_EVENT_BYTES} bytes")
    return content


def _row(effect: "Effect", full: bool) -> tuple[object, ...]:
    stored = effect.stored
    if stored and not full and len(stored) > _PREVIEW_CHARACTERS:
        start = max(stored.find("[scrubbed]") - _PREVIEW_CHARACTERS // 2, 0)
        stored = f"{'...' if start else ''}{stored[start : start + _PREVIEW_CHARACTERS]}..."
    kind = f"{effect.kind} {effect.tool}" if effect.tool else effect.kind
    rules = ",".join(map(str, effect.rules)) or None
    return effect.step, kind, effect.field, rules, effect.outcome, stored
