"""`runparity verify`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runparity._cli.options import json_option

if TYPE_CHECKING:
    from runparity._certify.verify import Verification

_MAX_PROBLEMS = 20
_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--key", metavar="PUBLIC_KEY", type=_PATH, help="Require this key's signature.")
@click.option(
    "--profile", metavar="P", help="Your copy of the profile. Default: the installed one."
)
@click.option("--require-conformant", is_flag=True, help='Also fail an honest "not conformant".')
@click.option("--require-hardware", is_flag=True, help="Also fail an emulated or simulated run.")
@click.option("--max-size", metavar="SIZE", default="1GB", help="Refuse more. Default: 1GB.")
@json_option
def command(
    folder: Path,
    key: Path | None,
    profile: str | None,
    require_conformant: bool,
    require_hardware: bool,
    max_size: str,
    as_json: bool,
) -> None:
    """Check a bundle offline, and judge its raw outputs again.

    Exits 0 if it is intact and its verdict follows from the evidence, and 1 if not.
    """
    from runparity._certify import text
    from runparity._certify.signing import read_public_key
    from runparity._certify.verify import verify
    from runparity._sizes import parse_size

    signer = read_public_key(key) if key else None
    found = verify(folder.expanduser(), signer, profile, parse_size(max_size))
    certificate, unmet = found.certificate, []
    if certificate and require_conformant and certificate.verdict == "not conformant":
        unmet.append("--require-conformant is not met.")
    if certificate and require_hardware and certificate.execution != "native":
        unmet.append(f"--require-hardware is not met: the run was {certificate.execution}.")
    if as_json:
        facts = {
            "verified": certificate is not None,
            "authentication": "authenticated" if found.is_authenticated else "unauthenticated",
            "problems": [*found.problems, *unmet],
            **(text.as_json(certificate) if certificate else {"verdict": None}),
        }
        click.echo(json.dumps(facts, indent=2))
    else:
        _show(found, unmet)
    raise SystemExit(1 if found.problems or unmet else 0)


def _show(found: Verification, unmet: list[str]) -> None:
    from rich.text import Text

    from runparity._certify import text
    from runparity._terminal.text import show

    certificate, problems = found.certificate, found.problems
    if certificate is None:
        more = [f"and {extra} more."] if (extra := len(problems) - _MAX_PROBLEMS) > 0 else []
        listed = [f"  {text.one_line(line)}" for line in [*problems[:_MAX_PROBLEMS], *more]]
        show(map(Text, ["NOT VERIFIED. Do not rely on this bundle:", *listed]))
        return
    if certificate.signer is None:
        origin = "It is unauthenticated: nobody has signed it."
    elif found.is_authenticated:
        origin = f"It is signed by your key, {certificate.signer.fingerprint}."
    else:
        origin = "It is unauthenticated: give the signer's public key with --key."
    intact = "Verified: the bundle is intact, and that verdict follows from its evidence."
    show([*text.as_lines(certificate), *map(Text, [intact, origin, *unmet])])
