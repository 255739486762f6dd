"""`runparity merge`."""

from pathlib import Path

import click

_FAILED, _INCOMPLETE = 1, 3


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The merged run.")
@click.option("--overwrite", is_flag=True, help="Replace a run that is already in --out.")
@click.option("--json", "as_json", is_flag=True, help="Print all that the merge met, as JSON.")
def command(runs: tuple[Path, ...], out: Path, overwrite: bool, as_json: bool) -> None:
    """Join shards, or different machines' columns, into one run.

    Exits with 1 if a gate is missed. Otherwise it exits with 3 if a shard is missing, a cell is
    incomplete or unexpectedly inconclusive, a gate could not be measured, or no cell has a verdict.
    The run is written all the same.
    """
    from runparity._runs.merge import examples, merge, warnings
    from runparity._setup.config import load_config
    from runparity._terminal.diff import plain

    findings = merge(runs, out, overwrite=overwrite, catalogue=load_config().catalogue())
    if as_json:
        click.echo(findings.model_dump_json(indent=2))
    else:
        lines = [f"Cells merged into {out}: {findings.cells:,}.", *warnings(findings)]
        lines += [
            f"Incomplete: shard {shard.index}/{shard.count} of plan {shard.plan} is missing."
            for shard in findings.missing_shards
        ]
        lines += [
            f"Incomplete: {part} did not reach its end." for part in findings.unfinished_parts
        ]
        if findings.incomplete_cells:
            lines.append(f"Incomplete: no verdict on {examples(findings.incomplete_cells)}.")
        if findings.inconclusive_cells:
            lines.append(f"Inconclusive: no verdict on {examples(findings.inconclusive_cells)}.")
        lines += [*findings.missed_gates, *findings.unmeasured_gates]
        if findings.nothing_judged:
            lines.append("No cell has a verdict.")
        click.echo("\n".join(map(plain, lines)))
    if findings.missed_gates:
        raise click.exceptions.Exit(_FAILED)
    raise click.exceptions.Exit(0 if findings.complete else _INCOMPLETE)
