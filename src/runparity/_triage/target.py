"""The one cell that a triage command works on."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from runparity._api.records import Cell, Environment
from runparity._base.errors import UsageError
from runparity._cases.suites import Row, find_rows
from runparity._engine.job import Job
from runparity._jobs import job_for
from runparity._runs.output import holds_run
from runparity._runs.store import load_run
from runparity._setup.options import RunOptions
from runparity._setup.selection import matches_keyword, select_rows

_MAX_LISTED = 8
# The options on which a verdict depends.
_JUDGING = ("config", "tolerances", "vectors", "cell_timeout", "memory_limit", "layers")

Choice = TypeVar("Choice")


@dataclass
class Target:
    """`options.runner` holds the one selector. `stored` is the cell, if it came from a run."""

    row: Row
    options: RunOptions
    stored: Cell | None = None
    stored_environment: Environment | None = None

    def is_current(self, case_digest: str, environment: Environment) -> bool:
        """Whether the stored cell is a failure of this very case, runner, judge and limits."""
        cell, then = self.stored, self.stored_environment
        is_same = then == environment and bool(environment.fingerprint)
        return bool(is_same and cell and cell.failed and cell.case_digest == case_digest)

    @functools.cached_property
    def job(self) -> Job:
        return job_for(self.row, layers=self.options.layers)

    def judging_words(self) -> list[str]:
        """What another command needs to reach the same verdict."""
        words = []
        for name in _JUDGING:
            given = getattr(self.options, name)
            for value in filter(None, given if isinstance(given, list) else [given]):
                words += [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]
        return words


def find_target(source: str, keyword: str, options: RunOptions) -> Target:
    """`source` is a suite, a file of cases or a stored run. `keyword` may be a cell's id."""
    if len(options.runner) > 1:
        raise UsageError("this command works on one cell. Give one --runner.")
    is_run = holds_run(Path(source)) or source.endswith(".json")
    return (_from_run if is_run else _from_suite)(source, keyword, options)


def _from_suite(source: str, keyword: str, options: RunOptions) -> Target:
    if not options.runner:
        raise UsageError("name the runner with --runner. `runparity runners` lists them.")
    rows = select_rows(find_rows([source])[0], options, optional_tags=())
    row = _only(rows, keyword, lambda row: (row.id, row.case, row.cell_id(options.runner[0])))
    return Target(row, options)


def _from_run(source: str, keyword: str, options: RunOptions) -> Target:
    run = load_run(source)

    def selector(cell: Cell) -> str:
        environment = run.environments.get(cell.environment)
        return environment.selector if environment and environment.selector else cell.runner

    cells = [
        cell
        for cell in run.cells
        if (not options.case or cell.case in options.case)
        and (not options.dtype or cell.dtype in options.dtype)
        and (not options.runner or options.runner[0] in (cell.runner, selector(cell)))
    ]
    cell = _only(cells, keyword, lambda cell: (cell.id, cell.case, cell.row))
    if cell.source.endswith(".py") and not Path(cell.source).expanduser().exists():
        raise UsageError(
            f"the run took its cases from {cell.source}, which is not here. Give this command in "
            "the folder where the run was started."
        )
    rows = {row.id: row for row in find_rows([cell.source or cell.suite])[0]}
    if cell.row not in rows:
        raise UsageError(
            f"{cell.source} no longer has {cell.row}. Use the suite that the run used."
        )
    stored = {key: run.selection.get(key) for key in _JUDGING}
    inherited = {key: value for key, value in stored.items() if value and not getattr(options, key)}
    options = replace(options, runner=[selector(cell)], **inherited)
    return Target(rows[cell.row], options, cell, run.environments.get(cell.environment))


def _only(
    choices: Sequence[Choice], keyword: str, names: Callable[[Choice], Sequence[str]]
) -> Choice:
    """An exact name wins over names that only contain it."""
    found = [choice for choice in choices if keyword in names(choice)]
    found = found or [choice for choice in choices if matches_keyword(keyword, names(choice))]
    if not found:
        raise UsageError("no cell is selected. `runparity list` shows the cases and their dtypes.")
    if len(found) > 1:
        listed = "".join(f"\n  {names(choice)[0]}" for choice in found[:_MAX_LISTED])
        raise UsageError(
            f"{len(found)} cells are selected. Choose one with -k, --case or --dtype:{listed}"
        )
    return found[0]
