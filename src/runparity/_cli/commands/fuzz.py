"""`runparity fuzz`."""

import secrets
from typing import Any

import click

from runparity._cli.options import run_options

_OPTIONS = ("runner", "time_budget", "shard", "out", "overwrite", "solo")
_JUDGING = ("tolerances", "config", "cell_timeout", "memory_limit")
_HELP = {
    "time_budget": "How long to hunt.",
    "shard": "Only part I of N of the seed's graphs, counted from 1.",
    "cell_timeout": "A graph's deadline. Default: 30.",
}


@click.command()
@click.argument("suites", metavar="[SUITE_OR_FILE]...", nargs=-1)
@run_options(*_OPTIONS, *_JUDGING, **_HELP)
@click.option("--seed", metavar="N", type=click.IntRange(0), help="Default: a random one.")
@click.option("-n", "workers", metavar="N", help="Hunt in N processes, or auto.")
@click.option("--tx", metavar="SPEC", multiple=True, help="Hunt on this xdist gateway.")
def command(
    suites: tuple[str, ...],
    seed: int | None,
    workers: str | None,
    tx: tuple[str, ...],
    **given: Any,
) -> None:
    """Generate graphs, and report the new defects that they find.

    Graphs grow from the shipped suites, or from the cases that you name. The exit status is 1 if
    there is a new defect, 0 if not, 2 for a wrong call, and 3 if the hunt was cut short or a runner
    gave no answer.
    """
    from runparity._base.errors import UsageError
    from runparity._cli.pytest_options import PytestOptions
    from runparity._fuzz.session import fuzz, gateway_specs
    from runparity._setup.options import RunOptions

    options = RunOptions(suite=list(suites), **given)
    PytestOptions(workers=workers, tx=tx).as_arguments()
    if not options.runner:
        raise UsageError("name the runner with --runner. `runparity runners` lists them.")
    if options.time_budget is None:
        raise UsageError("the graphs never end. Say how long to hunt, as in --time-budget 600.")
    if options.shard and seed is None:
        raise UsageError("shards divide the graphs of one seed. Give them all the same --seed.")
    seed = secrets.randbelow(10**6) if seed is None else seed
    raise SystemExit(fuzz(options, seed, gateway_specs(workers, tx)))
