"""What a check of a user's model prints."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from runparity._api.records import Cell, Run
from runparity._base.text import columns, printable
from runparity._terminal.accuracy import accuracy_lines, layer_table
from runparity._terminal.agreement import agreement_lines, promotion_lines
from runparity._terminal.failure import failure_lines
from runparity._terminal.files import file_lines
from runparity._terminal.inside import inside_lines

_STYLES = {"pass": "green", "mismatch": "bold red", "inconclusive": "magenta"}
_MOST_DETAILED = 10


def answer_lines(run: Run, folder: Path | None, details: bool = True) -> Iterator[Text]:
    answer, cells = run.answer(), {cell.id: cell for cell in run.cells}
    yield Text(printable(answer.headline), "bold green" if run.passed else "bold red")
    yield from (Text(printable(doubt), "yellow") for doubt in answer.doubts)
    yield Text()
    heading, *rows = answer.table()
    verdict = heading.index("verdict")
    styled = [
        [
            Text(printable(text), _STYLES.get(line.status, "") if n == verdict else "")
            for n, text in enumerate(row)
        ]
        for line, row in zip(answer.lines, rows, strict=True)
    ]
    yield from columns([[Text(title, "dim") for title in heading], *styled])
    yield from (Text(printable(remark)) for remark in answer.remarks)
    yield Text()
    for line in answer.lines[:_MOST_DETAILED] if details else ():
        cell, is_alone = cells[line.cell], len(answer.lines) == 1
        told = list(_details(cell, run, folder, is_alone))
        table = layer_table(cell) if run.selection.get("layers") and cell.layers else []
        if (told or table) and not is_alone:
            yield Text(
                printable(", ".join(filter(None, [line.model, line.file, line.runtime]))), "bold"
            )
        indent = "" if is_alone else "  "
        yield from (Text(printable(textwrap.indent(each, indent))) for each in told)
        yield from (Text(indent) + each for each in table)
        yield from [Text()] if told or table else []


def _details(cell: Cell, run: Run, folder: Path | None, is_alone: bool) -> Iterator[str]:
    """Among several that pass, only what the table and its doubts leave out."""
    if cell.failed or cell.status == "inconclusive":
        yield from failure_lines(cell, run, folder)
        yield from filter(None, [" ".join(run.cause(cell)).strip()])
        return
    yield from file_lines(cell)
    if is_alone or cell.gates or any(vector.generation for vector in cell.vectors):
        yield from agreement_lines(cell)
    yield from inside_lines(cell) if is_alone or cell.quantised else []
    if is_alone:
        yield from accuracy_lines(cell)
        yield from [f"cost: {cell.cost}"] if cell.cost else []
    free = (v for v in cell.vectors if v.drift and not v.generation)
    yield from (f"sample {vector.name!r}: {vector.drift}" for vector in free)
    yield from (f"note: {note}" for note in cell.notes)
    yield from promotion_lines(cell)
