"""`runparity profile`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runparity._cli.options import json_option

if TYPE_CHECKING:
    from runparity._certify.profile import Profile


@click.group()
def command() -> None:
    """List, show and freeze the must-pass lists that `certify` runs."""


@command.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """Show the installed profiles."""
    from runparity._base.text import columns, show
    from runparity._certify.profile import installed_profiles, load_profile

    profiles = [_facts(load_profile(folder)) for folder in installed_profiles().values()]
    if as_json:
        click.echo(json.dumps(profiles, indent=2))
        return
    keys = ("profile", "rows", "vectors", "summary")
    show(columns([[key.upper() for key in keys], *([str(p[k]) for k in keys] for p in profiles)]))


@command.command("show")
@click.argument("selector", metavar="PROFILE")
@json_option
def show_profile(selector: str, as_json: bool) -> None:
    """Show the rows and vectors of an installed profile, or of one in a folder."""
    from runparity._base.text import columns, show
    from runparity._certify.profile import load_profile, locate_profile

    profile = load_profile(locate_profile(selector))
    rows: list[dict[str, Any]] = [
        {"id": r.id, "family": r.family, "ops": r.ops, "vectors": [v.name for v in r.vectors]}
        for r in profile.rows
    ]
    if as_json:
        click.echo(json.dumps({**_facts(profile), "rows": rows}, indent=2))
        return
    table = [[row["id"], row["family"], " ".join(row["vectors"])] for row in rows]
    show(columns([["ROW", "FAMILY", "VECTORS"], *table]))
    click.echo(_summary(profile))


@command.command("freeze")
@click.argument("outline", metavar="FILE.toml", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The profile's folder. Default: NAME-vVERSION beside the file.",
)
@click.option("--overwrite", is_flag=True, help="Replace the profile in that folder.")
def freeze_profile(outline: Path, out: Path | None, overwrite: bool) -> None:
    """Fix the programs, inputs, references and allowances of the rows that a file lists."""
    from runparity._certify.freeze import freeze

    profile, folder = freeze(outline, out, overwrite=overwrite)
    click.echo(f"{_summary(profile)}\nWritten to {folder}")


def _facts(profile: Profile) -> dict[str, Any]:
    return {
        "profile": profile.label,
        "summary": profile.manifest.summary,
        "rows": len(profile.rows),
        "vectors": sum(len(row.vectors) for row in profile.rows),
        "bytes": sum(map(len, profile.files.values())),
        "sha256": profile.digest,
    }


def _summary(profile: Profile) -> str:
    from runparity._base.sizes import format_size
    from runparity._base.text import counted

    facts = _facts(profile)
    counts = f"{counted(facts['rows'], 'row')}, {counted(facts['vectors'], 'vector')}"
    return f"{profile.label}: {counts}, {format_size(facts['bytes'])}, sha256 {profile.digest}"
