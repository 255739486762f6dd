"""index.html of a history site: trends per runner, and each cell's first bad run."""

import itertools
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from runparity import History

from ._summary import HEADINGS, OUTCOMES, SUSPECT, describe_changes
from ._templates import fill, source
from ._text import readable_time

_EARLIER_SPELLS = 3
_OUTCOME_OF = {status: outcome for outcome, statuses in OUTCOMES.items() for status in statuses}


class _Bar(NamedTuple):
    """One runner in one run."""

    run: str
    outcomes: dict[str, int]
    version: str
    is_new_version: bool

    @property
    def total(self) -> int:
        return sum(self.outcomes.values())


def render(history: History) -> str:
    runners = dict.fromkeys(runner for run in history.runs for runner in run.runners)
    failing = [cell for cell in history.cells if cell.fixed_in is None]
    latest = history.runs[-1].runners.values()
    return fill(
        "history.html",
        runs=history.runs,
        trends={runner: _trend(history, runner) for runner in runners},
        went_bad=[cell for cell in failing if cell.last_good],
        never_passed=[cell for cell in failing if not cell.last_good],
        fixed=[cell for cell in history.cells if cell.fixed_in],
        earlier={cell.id: _earlier_spells(history, n) for n, cell in enumerate(history.cells)},
        inconclusive=sum(totals.statuses.get("inconclusive", 0) for totals in latest),
        headings=HEADINGS,
        suspect=SUSPECT,
        outcome_of=_OUTCOME_OF,
        describe_changes=describe_changes,
        readable_time=readable_time,
        shell=shlex.join,
        style=source("page.css", "history.css"),
    )


def _earlier_spells(history: History, number: int) -> list[str]:
    """The runs in which a cell began to fail before its latest failure did: the last few."""
    cell = history.cells[number]
    before = itertools.takewhile(lambda period: period.first != cell.first_bad, cell.periods)
    outcomes = ((period.first, _OUTCOME_OF.get(period.status or "")) for period in before)
    failed = [first for first, outcome in outcomes if outcome in ("wrong", "broke", "declined")]
    return failed[-_EARLIER_SPELLS:]


def _trend(history: History, runner: str) -> list[_Bar]:
    bars = []
    previous = ""
    for run in history.runs:
        totals = run.runners.get(runner)
        version = totals.version if totals else ""
        is_new = bool(previous and version and previous != version)
        bars.append(_Bar(run.name, _outcomes(totals.statuses if totals else {}), version, is_new))
        previous = version or previous
    return bars


def _outcomes(statuses: Mapping[str, int]) -> dict[str, int]:
    return {name: sum(statuses.get(s, 0) for s in group) for name, group in OUTCOMES.items()}
