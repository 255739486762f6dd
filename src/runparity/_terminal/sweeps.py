"""The errors of swept functions, in ULPs."""

from collections.abc import Iterator

from rich.text import Text

from runparity._api.records import Cell, Run
from runparity._api.sweep_records import SweepResult
from runparity._base.text import columns, printable

_MOST_ROWS = 60
_MOST_DETAILED = 5


def sweep_lines(run: Run) -> Iterator[Text]:
    """A few sweeps in full, and more as a table of their largest errors."""
    rows = run.sweeps()
    found = [(row, c, s) for row, cells in rows.items() for c, s in cells.values() if s]
    if len(found) <= _MOST_DETAILED:
        for row, cell, sweep in found:
            yield from _in_full(f"{row}-{cell.runner}", sweep)
    elif len(rows) <= _MOST_ROWS:
        table: list[list[Text | str]] = [["largest error, ULPs", "inputs", "PyTorch", *run.runners]]
        for row, cells in rows.items():
            most = max((s for _, s in cells.values() if s), key=lambda sweep: sweep.inputs)
            errors = (_largest(*cells[name]) if name in cells else "" for name in run.runners)
            table.append([printable(row), most.inputs_in_words, most.pytorch.largest_in_words])
            table[-1] += errors
        yield from (*columns(table), Text())
    else:
        yield from (Text(f"matrix.html has the errors in ULPs of {len(rows):,} sweeps."), Text())


def _largest(cell: Cell, sweep: SweepResult | None) -> Text:
    words = sweep.runtime.largest_in_words if sweep else "-"
    return Text(f"{words} ({cell.status})", "red") if cell.status != "pass" else Text(words)


def _in_full(title: str, sweep: SweepResult) -> Iterator[Text]:
    own, theirs = sweep.runtime, sweep.pytorch
    largest = f"{own.largest_in_words} ULPs" + f" for {own.worst}" * bool(own.largest)
    facts = {
        "largest error": f"{largest}; PyTorch has {theirs.largest_in_words}",
        "correctly rounded": f"{own.share_in_words}; PyTorch has {theirs.share_in_words}",
        "ULPs off": own.histogram_in_words,
        "inexact, counted apart": own.apart_in_words,
        **({} if sweep.valid is None else {"within its allowance": sweep.valid_in_words}),
    }
    yield Text(printable(f"{title}: {sweep.inputs_in_words} inputs"), "bold")
    yield from (Text(f"  {name:24}{text}") for name, text in facts.items())
    yield Text()
