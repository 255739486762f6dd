"""A check's run, kept in memory or written cell by cell."""

import contextlib
from collections.abc import Iterator

from runparity._api.records import Run
from runparity._check.case_file import placed
from runparity._engine.outcome import Outcome
from runparity._runs.journal import Journal
from runparity._runs.output import Output
from runparity._runs.public import TAIL_CHARACTERS
from runparity._runs.store import save_run, write_reports
from runparity._setup.options import RunOptions
from runparity._setup.settings import PER_CALL


class Draft:
    """A run that is kept only in memory."""

    output: Output | None = None

    def __init__(self, run: Run) -> None:
        self.run = run

    def add(self, outcome: Outcome) -> None:
        cells = self.run.cells
        cells[[cell.id for cell in cells].index(outcome.cell.id)] = outcome.cell
        if outcome.cell.environment:
            self.run.environments[outcome.cell.environment] = outcome.environment
        outcome.cell.log_tail = outcome.log[-TAIL_CHARACTERS:] if outcome.cell.failed else ""

    def save(self) -> None: ...


class _Written(Draft):
    output: Output

    def __init__(self, run: Run, output: Output, source: str) -> None:
        super().__init__(run)
        self.output, self._source = output, source
        self._journal: Journal = output.begin(run)

    def add(self, outcome: Outcome) -> None:
        outcome.cell.source = self._source
        self.output.write_log(outcome.cell, outcome.log)
        self._journal.add(outcome.cell, outcome.environment if outcome.cell.environment else None)

    def save(self) -> None:
        save_run(self.run, self.output.path)
        self._journal.discard()
        write_reports(self.run, self.output.path)


@contextlib.contextmanager
def recording(run: Run, options: RunOptions, text: str) -> Iterator[Draft]:
    with placed(options, text) if text else contextlib.nullcontext(options) as settled:
        output = Output(settled)
        output.claim()
        try:
            run.selection = {k: v for k, v in settled.given().items() if k not in PER_CALL}
            yield _Written(run, output, "".join(settled.suite))
        finally:
            output.release()
