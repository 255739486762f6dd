"""Leads a hunt: hands out the rounds, learns from each cell, and keeps what is found."""

import itertools
import time
from collections import Counter
from collections.abc import Callable

from runparity._api.defects import Defect
from runparity._api.records import Cell, Run
from runparity._fuzz.experience import Experience
from runparity._fuzz.gateways import Course
from runparity._fuzz.messages import Briefing, Deliver, Examine, Reply, Screen
from runparity._fuzz.run_writer import RunWriter
from runparity._runs.defects.naming import name_defects

# A runner that gives nothing else for so many graphs is not going to.
_MOST_WITHOUT_VERDICT = 40


def new_defects(run: Run) -> list[Defect]:
    """A refusal is a gap, and no defect to report."""
    return [defect for defect in run.defects if defect.is_new and defect.severity != "refusal"]


class Hunt:
    """`shard` is a number from 1, and how many there are. `on_new` hears of each new defect."""

    def __init__(
        self,
        briefing: Briefing,
        writer: RunWriter,
        is_over: Callable[[], bool],
        shard: tuple[int, int],
        on_new: Callable[[Defect], None],
    ) -> None:
        self._briefing, self._writer = briefing, writer
        self._is_over, self._on_new = is_over, on_new
        self._rounds = {name: itertools.count(shard[0] - 1, shard[1]) for name in briefing.runners}
        self._experience = {name: Experience() for name in briefing.runners}
        self._seconds = dict.fromkeys(briefing.runners, 0.0)
        self._errors: dict[str, set[str]] = {name: set() for name in briefing.runners}
        self._without_verdict = Counter[str]()
        self._delivered: set[str] = set()
        self.dropped = Counter[str]()

    def course(self) -> Course:
        """Each runner gets about the same time. Every hunter does at least one round."""
        while self._seconds:
            runner, started = min(self._seconds, key=self._seconds.__getitem__), time.monotonic()
            # So that a second hunter, which asks at once, takes another runner.
            self._seconds[runner] += 1
            round, experience = next(self._rounds[runner]), self._experience[runner]
            screened = yield Screen(runner=runner, round=round, experience=experience)
            self._take(screened)
            notes = self._writer.run.notes
            notes += [note for note in screened.notes if note not in notes]
            for number in screened.left:
                reply = yield Examine(runner=runner, number=number, met=self._errors[runner])
                self._take(reply)
                for catch in reply.catches:
                    yield from self._deliver(catch.cell)
                if self._is_over():
                    return
            if self._without_verdict[runner] >= _MOST_WITHOUT_VERDICT:
                self._seconds.pop(runner, None)
            elif runner in self._seconds:
                self._seconds[runner] += time.monotonic() - started
            if self._is_over():
                return

    def _take(self, reply: Reply) -> None:
        self.dropped.update(reply.dropped)
        for catch in reply.catches:
            cell = catch.cell
            self._writer.add(catch, reply.environment)
            self._experience[cell.runner].learn(cell)
            self._without_verdict[cell.runner] += 1
            if cell.has_verdict:
                self._without_verdict[cell.runner] = 0
            if cell.status == "error" and cell.reduced:
                self._errors[cell.runner].add(cell.how.wording)

    def _deliver(self, cell: Cell) -> Course:
        """Only the first cell of a new defect gets files."""
        if cell.reduced is None:
            return
        run = self._writer.run
        failed = [each for each in run.cells if each.failed and each.runner == cell.runner]
        part = Run(cells=failed, environments=run.environments)
        name_defects(part, self._briefing.catalogue)
        defect = next((each for each in new_defects(part) if cell.id in each.cells), None)
        if defect is None or self._delivered.intersection(defect.cells):
            return
        self._delivered.add(cell.id)
        self._on_new(defect)
        reply = yield Deliver()
        cell.notes += reply.notes
        cell.reduced.script_shows = reply.script_shows
        self._writer.add_files(cell, reply.files)
        if not reply.files:
            self._delivered.discard(cell.id)
