"""What is known of each row on each runner: from runs, or else from the baselines."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runparity._api.records import Run
from runparity._api.vocabulary import FAILURES, STATUSES, Status
from runparity._base.errors import UsageError, unknown
from runparity._runs.baselines.baseline import file_name, read_baselines
from runparity._runs.baselines.entries import cell_key
from runparity._runs.baselines.reading import parse_baseline
from runparity._setup.config import Config
from runparity._setup.runners import registered_runners

# An invalid case blames no runtime.
RUNTIME_FAILURES = FAILURES - {"invalid"}
JUDGED = RUNTIME_FAILURES | {"pass"}


class Verdict(NamedTuple):
    """`marks` are the cell's, and `retried` if its first recipe was refused."""

    status: Status
    marks: Sequence[str] = ()


@dataclass
class Verdicts:
    """`runners` gives how each executed. Without runs, `cells` are the known failures alone."""

    from_runs: bool
    runners: dict[str, str] = field(default_factory=dict)
    cells: dict[str, dict[str, Verdict]] = field(default_factory=lambda: defaultdict(dict))

    def keep(self, runners: Sequence[str]) -> None:
        names = {name.lower(): name for name in self.runners}
        for runner in runners:
            if runner.strip().lower() not in names:
                place = " in the runs" if self.from_runs else ""
                raise UsageError(unknown(f"runner{place}", runner, self.runners))
        chosen = (names[runner.strip().lower()] for runner in runners)
        self.runners = {name: self.runners[name] for name in chosen} or self.runners


def from_runs(runs: Sequence[Run]) -> Verdicts:
    """A later run's cell replaces an earlier one, unless it has no verdict.

    An inconclusive one does replace a pass, which it puts in doubt.
    """
    verdicts = Verdicts(from_runs=True)
    for cell in (cell for run in runs for cell in run.cells):
        if verdicts.runners.get(cell.runner, "native") == "native":
            verdicts.runners[cell.runner] = cell.execution
        known = verdicts.cells[cell.row]
        earlier = known.get(cell.runner)
        has_failed = earlier is not None and earlier.status in RUNTIME_FAILURES
        is_doubt = cell.status == "inconclusive" and not has_failed
        if cell.status in JUDGED or earlier is None or is_doubt:
            known[cell.runner] = Verdict(cell.status, [*cell.marks, *["retried"] * cell.retried])
    return verdicts


def from_baselines(config: Config, rows: Collection[str], asked: Sequence[str]) -> Verdicts:
    """Of the runners asked for, or else the default ones."""
    names = {name.lower(): name for name in (*registered_runners(), *config.runners)}
    for runner in asked:
        if runner.strip().lower() not in names:
            raise UsageError(unknown("runner", runner, names.values()))
    runners = [names.get(name.strip().lower(), name) for name in asked or config.default_runners]
    verdicts = Verdicts(from_runs=False, runners=dict.fromkeys(runners, ""))
    others = tuple(file_name("", name) for name in names.values() if name not in runners)
    paths = None if config.baseline is None else [config.path(path) for path in config.baseline]
    by_key = {cell_key(row): row for row in rows}
    for path, text in read_baselines(paths).items():
        for entry in [] if path.endswith(others) else parse_baseline(text, path).failures:
            key = cell_key(entry.cell)
            for runner in runners:
                row = by_key.get(key.removesuffix(cell_key(f"-{runner}")))
                status = min(
                    (pin.status or "mismatch" for pin in entry.vectors.values()), key=STATUSES.index
                )
                if row and status in RUNTIME_FAILURES:
                    verdicts.cells[row][runner] = Verdict(status)
    return verdicts
