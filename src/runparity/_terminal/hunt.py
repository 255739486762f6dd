"""What `runparity fuzz` shows while it hunts, and when it ends."""

import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from runparity._api.defects import Defect
from runparity._api.records import Cell, Reduction, Run
from runparity._base.text import columns, counted, first_line, printable

_SECONDS_BETWEEN_LINES = 30
_LONGEST = 160
_SHOWS = {True: "", False: " (it does NOT show the failure)", None: " (unconfirmed)"}


class HuntDisplay:
    def __init__(self, seed: int, seconds: float) -> None:
        self._started = self._last_line = time.monotonic()
        self._graphs = self._new = 0
        self._say(f"Hunting for {seconds:g} s with --seed {seed}.")

    def advance(self, cell: Cell) -> None:
        self._graphs += 1
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._say(f"{counted(self._graphs, 'graph')}, {counted(self._new, 'new defect')}")

    def tell(self, defect: Defect) -> None:
        self._new += 1
        self._say(f"New on {defect.runner}: {defect.title[:_LONGEST]}")

    def _say(self, text: str) -> None:
        self._last_line = time.monotonic()
        line = f"{self._last_line - self._started:5.0f} s  {text}"
        print(printable(line), file=sys.stderr, flush=True)


def summarise_hunt(run: Run, new: Sequence[Defect], folder: Path) -> Iterator[Text]:
    cells = {cell.id: cell for cell in run.cells}
    for defect in new:
        own = [cells[each] for each in defect.every_cell]
        heading = f"{defect.id} on {defect.runner}, {counted(len(own), 'graph')}"
        yield from (Text(), Text(printable(heading), "bold red"))
        yield from (Text(printable(f"  {line}")) for line in _details(defect, own, run, folder))
    if run.cells:
        yield from (Text(), *columns(_tallies(run)), Text())
    yield from (Text(printable(note)) for note in run.notes)
    unjudged = Counter(
        first_line(c.message)
        for c in run.cells
        if c.status in ("compiled", "incomplete", "skipped")
    )
    for reason, count in unjudged.most_common(3):
        yield Text(printable(f"{counted(count, 'graph')} got no verdict: {reason}"))
    known = sum(not defect.is_new for defect in run.defects)
    found = f"{counted(len(new), 'new defect')} and {known:,} known"
    yield Text(f"{counted(len(run.cells), 'graph')}: {found}.", "bold red" if new else "bold")
    if run.cells:
        place = shlex.quote(str(folder))
        yield Text(
            printable(f"Written to {folder}. To list every defect: runparity defects {place}")
        )


def _details(defect: Defect, cells: Sequence[Cell], run: Run, folder: Path) -> Iterator[str]:
    yield defect.title[:_LONGEST]
    cell = next((cell for cell in cells if cell.reduced and cell.reduced.case_file), cells[0])
    reduced: Reduction | None = cell.reduced
    if defect.severity != "crash":
        yield (reduced.result if reduced else cell).message.partition("\n")[0][:_LONGEST]
    yield from (note[:_LONGEST] for note in cell.notes if note.startswith("made from"))
    if cell.execution != "native":
        yield f"{cell.execution}, not run on the real target"
    if not (reduced and reduced.case_file):
        yield from (note for note in cell.notes if "--real-values" in note)
        yield f"no files were written. Try: {run.command(cell, 'reduce')}"
        return
    yield f"case    {folder / reduced.case_file}"
    if reduced.script:
        yield f"script  {folder / reduced.script}{_SHOWS[reduced.script_shows]}"


def _tallies(run: Run) -> list[list[str]]:
    statuses = ("pass", "mismatch", "error", "crash", "timeout", "unsupported", "inconclusive")
    counts = Counter[tuple[str, str]]((cell.runner, cell.status) for cell in run.cells)
    rows = [[name, *(f"{counts[name, status]:,}" for status in statuses)] for name in run.runners]
    return [["", *statuses], *rows]
