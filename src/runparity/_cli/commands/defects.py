"""`runparity defects`."""

import json
from pathlib import Path

import click

from runparity._cli.options import json_option, real_values_option, run_options


@click.command()
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option(
    "-k",
    "keyword",
    metavar="EXPR",
    default="",
    help="A cell's id, or what defects' ids or runners match.",
)
@click.option("--new", "only_new", is_flag=True, help="Only those that are new, or may be.")
@click.option("--all", "show_all", is_flag=True, help="Cut no list short.")
@click.option(
    "--write",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Write a script and a draft report for each, apart from refusals that -k does not name.",
)
@real_values_option
@run_options("config")
@json_option
def command(
    folder: Path,
    keyword: str,
    only_new: bool,
    show_all: bool,
    write: Path | None,
    real_values: bool,
    config: str | None,
    as_json: bool,
) -> None:
    """Group a run's failures by their causes, gravest first.

    With --write, exits with 1 if a script does not show its defect.
    """
    from runparity._base.errors import UsageError
    from runparity._base.text import show
    from runparity._runs.defects.naming import name_defects
    from runparity._runs.store import load_run
    from runparity._setup.config import load_config
    from runparity._setup.selection import matches_keyword
    from runparity._terminal.defects import list_defects

    if real_values and write is None:
        raise UsageError("--real-values is for the scripts of --write. Give that too.")
    run = load_run(folder)
    name_defects(run, load_config(config).catalogue())
    chosen = [d for d in run.defects if keyword.strip() in (d.id, *d.every_cell)]
    chosen = chosen or [d for d in run.defects if matches_keyword(keyword, [d.id, d.runner])]
    if keyword.strip() and not chosen:
        raise UsageError(f"no defect of this run matches {keyword!r}. Leave out -k to see them.")
    chosen = [defect for defect in chosen if defect.is_new or defect.is_guess or not only_new]
    if as_json:
        click.echo(json.dumps({"defects": [d.model_dump(mode="json") for d in chosen]}, indent=2))
    else:
        show(list_defects(run, chosen, show_all))
    if write is not None:
        from runparity._triage.drafts import write_drafts

        wanted = [defect for defect in chosen if defect.severity != "refusal" or keyword.strip()]
        all_show = write_drafts(run, folder, wanted, write, config, real_values)
        raise click.exceptions.Exit(int(not all_show))
