"""The options of a run, for click."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import click

from runparity._setup.options import OPTIONS

Command = TypeVar("Command", bound=Callable[..., Any])

keyword_option = click.option(
    "-k", "keyword", metavar="EXPR", default="", help="Only ids that match, as in pytest."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def run_options(*names: str, **helps: str) -> Callable[[Command], Command]:
    """Add the named fields of RunOptions, or all but the suites. `helps` replace their texts."""
    chosen: Collection[str] = names or {option.name for option in OPTIONS} - {"suite"}

    def add(command: Command) -> Command:
        for option in reversed([option for option in OPTIONS if option.name in chosen]):
            form: dict[str, Any] = {"is_flag": True}
            if option.metavar:
                form = {"metavar": option.metavar, "type": option.type, "multiple": option.many}
            if option.many:
                form["callback"] = lambda _context, _parameter, values: list(values)
            text = helps.get(option.name, option.help)
            command = click.option(option.flag, help=text, **form)(command)
        return command

    return add


def pytest_options(command: Command) -> Command:
    """Add the fields of PytestOptions."""
    for add in (
        click.option("--junitxml", metavar="FILE", help="Also write pytest's JUnit file."),
        click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first failure."),
        click.option("--tx", metavar="SPEC", multiple=True, help="Run on this xdist gateway."),
        click.option("-n", "workers", metavar="N", help="Run N cells at a time, or auto."),
        keyword_option,
    ):
        command = add(command)
    return command


def target_options(command: Command) -> Command:
    """Add `source`, `keyword` and the fields of RunOptions that choose and judge one cell."""
    choosing = ("runner", "case", "dtype", "vectors")
    judging = ("tolerances", "config", "cell_timeout", "memory_limit", "layers")
    command = keyword_option(run_options(*choosing, *judging)(command))
    return click.argument("source", metavar="SUITE_OR_FILE_OR_RUN")(command)


real_values_option = click.option(
    "--real-values",
    is_flag=True,
    help="Write your own weights and samples into the files, in place of drawn values.",
)


def shrinking_options(file: str) -> Callable[[Command], Command]:
    """Add `out`, whose default is `file`, `overwrite` and `time_budget`."""
    out = click.option(
        "--out",
        metavar="FILE.py",
        type=click.Path(path_type=Path),
        default=file,
        help=f"The file to write. Default: {file}.",
    )
    overwrite = click.option("--overwrite", is_flag=True, help="Replace that file.")
    budget = click.option(
        "--time-budget",
        metavar="SECONDS",
        type=click.FloatRange(min=0),
        default=120.0,
        help="Stop shrinking after this long; 0 keeps the whole graph. Default: 120.",
    )
    return lambda command: out(overwrite(budget(command)))
