"""`runparity verify`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runparity._base.errors import UsageError
from runparity._cli.options import json_option

if TYPE_CHECKING:
    from runparity._certify.verification import Verification

_MAX_PROBLEMS = 20
_PATH = click.Path(path_type=Path)
_DISPUTED = "NOT CONFIRMED. The bundle is intact, but this release judges its outputs otherwise:"
_DISPUTE_CURE = (
    "The bundle says that another release judged it. Unless that release verifies it, its records "
    "are false. Do not count these rows as passes: ask for a new certificate."
)


@click.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--key", metavar="PUBLIC_KEY", type=_PATH, help="Require this key's signature.")
@click.option(
    "--profile", metavar="P", help="Your copy of the profile. Default: the installed one."
)
@click.option("--require-conformant", is_flag=True, help='Also fail an honest "not conformant".')
@click.option("--require-hardware", is_flag=True, help="Also fail an emulated or simulated run.")
@click.option("--require-pages", is_flag=True, help="Also fail if its pages cannot be checked.")
@click.option("--pages", metavar="DIR", type=_PATH, help="Draw your own pages into this folder.")
@click.option("--max-size", metavar="SIZE", default="1GB", help="Refuse more. Default: 1GB.")
@json_option
def command(
    folder: Path,
    key: Path | None,
    profile: str | None,
    require_conformant: bool,
    require_hardware: bool,
    require_pages: bool,
    pages: Path | None,
    max_size: str,
    as_json: bool,
) -> None:
    """Check a bundle offline, and judge its raw outputs again.

    Exits 0 if it is intact and its verdict follows from the evidence, and 1 if not.
    """
    from runparity._base.sizes import parse_size
    from runparity._certify import text
    from runparity._certify.pages import write_pages
    from runparity._certify.signing import read_public_key
    from runparity._certify.verify import verify

    folder, pages = folder.expanduser(), pages and pages.expanduser()
    if pages and pages.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{pages} would change the bundle. Give --pages a folder outside it.")
    signer = read_public_key(key) if key else None
    found = verify(folder, signer, profile, parse_size(max_size))
    unmet = list(_unmet(found, require_conformant, require_hardware, require_pages))
    if (certificate := found.certificate) and pages:
        write_pages(pages, certificate)
    if as_json:
        facts = {
            "verified": certificate is not None,
            "authentication": "authenticated" if found.is_authenticated else "unauthenticated",
            "problems": [*found.problems, *unmet],
            "disputes": found.disputes,
            "unchecked_pages": found.unchecked_pages,
            "unchecked_details": found.unchecked_details,
            **(text.as_json(certificate) if certificate else {"verdict": None}),
        }
        click.echo(json.dumps(facts, indent=2))
    else:
        _show(found, pages, unmet)
    raise SystemExit(0 if certificate and not unmet else 1)


def _unmet(found: Verification, conformant: bool, hardware: bool, pages: bool) -> Iterator[str]:
    if (certificate := found.certificate) is None:
        return
    if conformant and certificate.verdict == "not conformant":
        yield "--require-conformant is not met."
    if hardware and certificate.execution != "native":
        yield f"--require-hardware is not met: the run was {certificate.execution}."
    if pages and found.unchecked_pages:
        yield "--require-pages is not met."


def _listed(lines: list[str]) -> list[str]:
    from runparity._certify.text import one_line

    more = [f"and {extra} more."] if (extra := len(lines) - _MAX_PROBLEMS) > 0 else []
    return [f"  {one_line(line)}" for line in [*lines[:_MAX_PROBLEMS], *more]]


def _limits(found: Verification, pages: Path | None) -> Iterator[str]:
    if names := found.unchecked_details:
        yield (
            f"NOT CHECKED: the figures and wording in {', '.join(names)}. The bundle says that "
            "another release made them, and this one's differ."
        )
    if names := found.unchecked_pages:
        yield (
            f"NOT CHECKED: {', '.join(names)}. The bundle says that another release made the "
            "pages, and this one's differ. Do not rely on them"
            + ("." if pages else ": draw your own with --pages DIR.")
        )
    if pages:
        yield f"Pages drawn from the verified evidence: {pages / 'certificate.html'}, and as PDF."


def _show(found: Verification, pages: Path | None, unmet: list[str]) -> None:
    from rich.text import Text

    from runparity._base.text import show
    from runparity._certify import text

    if found.disputes:
        show(map(Text, [_DISPUTED, *_listed(found.disputes), _DISPUTE_CURE]))
        return
    if (certificate := found.certificate) is None:
        show(map(Text, ["NOT VERIFIED. Do not rely on this bundle:", *_listed(found.problems)]))
        return
    if certificate.signer is None:
        origin = "It is unauthenticated: nobody has signed it."
    elif found.is_authenticated:
        origin = f"It is signed by your key, {certificate.signer.fingerprint}."
    else:
        origin = "It is unauthenticated: give the signer's public key with --key."
    intact = "Verified: the bundle is intact, and that verdict follows from its evidence."
    show(
        [*text.as_lines(certificate), *map(Text, [intact, origin, *_limits(found, pages), *unmet])]
    )
