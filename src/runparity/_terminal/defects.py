"""A run's defects, gravest first."""

import itertools
from collections.abc import Iterator, Sequence

from rich.text import Text

from runparity._api.defects import Defect
from runparity._api.records import Run
from runparity._base.text import columns, counted, printable

_MOST_DETAILED = 6
_MOST_ROWS = 15
_MOST_CELLS = 8
_LONGEST_TITLE = 110


def list_defects(run: Run, defects: Sequence[Defect], show_all: bool) -> Iterator[Text]:
    if len(defects) <= _MOST_DETAILED:
        for defect in defects:
            yield Text(printable(f"{defect.id} on {defect.runner}: {defect.title}"), "bold")
            yield from (Text(printable(f"  {line}")) for line in _details(run, defect, show_all))
            yield Text()
    else:
        for heading, group in itertools.groupby(defects, lambda defect: defect.heading):
            yield from _section(heading, list(group), show_all)
    cells = counted(len({c for d in defects for c in d.every_cell}), "failed cell")
    new = sum(defect.is_new for defect in defects)
    yield Text(
        f"{counted(len(defects), 'defect')}, {new:,} of them uncatalogued, in {cells}.", "bold"
    )
    if len(defects) > _MOST_DETAILED:
        yield Text("-k ID gives the evidence and the cells, and --write a script and a report.")


def _section(heading: str, defects: Sequence[Defect], show_all: bool) -> Iterator[Text]:
    # A new defect is never cut, unless it is a refusal or an error.
    is_wrong = defects[0].severity not in ("crash", "refusal")
    shown = [
        defect
        for number, defect in enumerate(defects)
        if show_all or number < _MOST_ROWS or (is_wrong and defect.is_new)
    ]
    yield Text(f"{heading}: {len(defects):,}", "bold")
    yield from (Text("  ") + line for line in columns(list(map(_row, shown))))
    if len(shown) < len(defects):
        yield Text(f"  and {len(defects) - len(shown):,} more, which --all shows", "dim")
    yield Text()


def _row(defect: Defect) -> list[Text | str]:
    title = defect.title[:_LONGEST_TITLE] + "..." * (len(defect.title) > _LONGEST_TITLE)
    marks = {"a guess": defect.is_guess, "reaches models": defect.reaches_models}
    marks["reported"] = bool(defect.upstream)
    said = ", ".join(mark for mark, holds in marks.items() if holds)
    name = Text(printable(defect.id), "bold red" if defect.is_new else "")
    count = counted(len(defect.every_cell), "cell")
    return [name, defect.runner, count, title + f" ({said})" * bool(said)]


def _details(run: Run, defect: Defect, show_all: bool) -> Iterator[str]:
    yield defect.heading + ", and it reaches models" * defect.reaches_models
    yield f"{'a guess' if defect.is_guess else 'evidence'}: {defect.evidence}"
    facts = {"example": defect.example, "seen in": ", ".join(defect.releases)}
    facts["reported"] = defect.upstream
    yield from (f"{name}: {value}" for name, value in facts.items() if value)
    ids = defect.every_cell
    first = next(cell for cell in run.cells if cell.id == ids[0])
    shown = next((v for v in first.vectors if v.defect == defect.id), None)
    said = (shown or first).message.partition("\n")[0][:200]
    yield f"in the first cell{f', vector {shown.name!r}' if shown else ''}: {said}"
    yield from [f"its calls: {'; '.join(first.calls)}"] * (0 < len(first.calls) <= _MOST_CELLS)
    for cell in ids if show_all else ids[:_MOST_CELLS]:
        marks = ["a guess"] * (cell in defect.guessed and not defect.is_guess)
        marks += ["beside another defect"] * (cell in defect.also)
        yield f"  {cell}" + f" ({', '.join(marks)})" * bool(marks)
    if len(ids) > _MOST_CELLS and not show_all:
        yield f"  and {len(ids) - _MOST_CELLS:,} more, which --all shows"
    verb = "explain" if run.can_triage(first, "explain") else "run"
    yield f"next: {run.command(first, verb)}"
