"""A hunt as an ordinary run, written cell by cell."""

from collections.abc import Callable

from runparity._api.records import Cell, Environment, Run
from runparity._fuzz import folder
from runparity._fuzz.messages import Briefing, Catch
from runparity._runs.defects.naming import name_defects
from runparity._runs.journal import Journal, now
from runparity._runs.output import Output
from runparity._runs.store import save_run, write_reports


class RunWriter:
    """The folder is untouched until the first cell, so a wrong call loses nothing."""

    def __init__(
        self, run: Run, output: Output, briefing: Briefing, on_cell: Callable[[Cell], None]
    ) -> None:
        self.run, self._output, self._briefing, self._on_cell = run, output, briefing, on_cell
        self._journal: Journal | None = None
        self._numbers: set[int] = set()

    def add(self, catch: Catch, environment: Environment | None) -> None:
        output, cell = self._output, catch.cell
        self._journal = self._journal or self._begin()
        self._numbers.add(catch.number)
        folder.write_graphs(output.path, self._briefing.lineage, self._numbers)
        cell.source = str(output.folder / folder.GRAPHS_FILE)
        output.write_log(cell, catch.log)
        self._journal.add(cell, environment)
        self._on_cell(cell)

    def add_files(self, cell: Cell, files: dict[str, bytes]) -> None:
        assert self._journal is not None
        folder.write_found(self._output.path, cell, files)
        self._journal.add(cell, None)

    def finish(self, *, is_cut_short: bool) -> None:
        """A hunt plans no cells, so only the lack of an end shows that it was cut short."""
        try:
            if self._journal is not None:
                name_defects(self.run, self._briefing.catalogue)
                self.run.finished = "" if is_cut_short else now()
                save_run(self.run, self._output.path)
                self._journal.discard()
                write_reports(self.run, self._output.path)
        finally:
            self._output.release()

    def _begin(self) -> Journal:
        self._output.claim()
        folder.remove_found(self._output.path)
        self.run.selection["suite"] = [str(self._output.folder / folder.GRAPHS_FILE)]
        return self._output.begin(self.run)
