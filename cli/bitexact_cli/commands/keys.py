"""`keygen` and `recorder-key`."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitexact_cli.commands.options import Json
from bitexact_cli.errors import CommandError
from bitexact_cli.output import print_json, say

if TYPE_CHECKING:
    from bitexact_protocol.keys import PublicKey


def keygen(
    output: Annotated[Path, typer.Option("--output", "-o", help="The private key's new file.")],
    name: Annotated[
        str | None, typer.Option(help="A host's name, or a log's origin. Random by default.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make an Ed25519 key, and print its public half."""
    from bitexact_protocol.errors import FormatError
    from bitexact_runtime.files import create_private
    from bitexact_runtime.keyfiles import new_key, new_origin

    try:
        key = new_key(new_origin() if name is None else name)
        create_private(output, f"{key.secret_text()}\n".encode())
    except FormatError as error:
        raise CommandError(str(error)) from None
    except FileExistsError:
        raise CommandError(f"{output} exists, and a key is never overwritten") from None
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror}") from None
    if as_json:
        print_json({"file": str(output), **_forms(key.public)})
        return
    say(f"wrote {output}; its public key is")
    for form, text in _forms(key.public).items():
        say(f"  {form:<10} {text}")


def recorder_key(
    vkey: Annotated[bool, typer.Option("--vkey", help="Print the vkey, not hex.")] = False,
    as_json: Json = False,
) -> None:
    """Print the public key that verifiers pin. Run it where the recorder's key is."""
    from bitexact_runtime.keyfiles import load_recorder_key, recorder_key_path
    from bitexact_runtime.settings import load_settings

    settings = load_settings()
    path = recorder_key_path(settings)
    # Only a new embedded store will take up a key that is made now.
    elsewhere = settings.url or settings.database_url or settings.embedded_store.exists()
    if elsewhere and not path.exists():
        raise CommandError(f"there is no key at {path}; run this where the recorder has run")
    forms = _forms(load_recorder_key(settings).public)
    if as_json:
        print_json(forms)
    else:
        say(forms["vkey" if vkey else "hex"])


def _forms(key: "PublicKey") -> dict[str, str]:
    return {
        "vkey": key.vkey,
        "hex": key.raw.hex(),
        "base64url": base64.urlsafe_b64encode(key.raw).rstrip(b"=").decode(),
    }
