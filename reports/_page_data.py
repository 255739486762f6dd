"""The data inside matrix.html: a small index that is read at once, and details read on demand."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from runparity import STATUSES, Accuracy, Agreement, Cell, Defect, Run, VectorResult

from . import _accuracy, _answer, _summary, _sweep_table
from ._news import news
from ._summary import Column
from ._text import readable_time

_ROWS_PER_CHUNK = 100
_LONGEST_MESSAGE = 2000


class _Look(NamedTuple):
    """What the table shows of a cell. Most cells share theirs with many others."""

    status: str
    kind: str | None
    marks: tuple[str, ...]
    baseline: str | None
    change: str | None
    news: str | None
    defect: int | None
    guessed: tuple[int, ...]
    vectors: tuple[tuple[str, str, str, str | None, int | None], ...]
    conclusive: tuple[str, ...]


def index(run: Run, columns: list[Column]) -> str:
    """JSON that can stand inside a script element."""
    numbers = {(defect.runner, defect.id): number for number, defect in enumerate(run.defects)}
    guessed: dict[str, list[int]] = defaultdict(list)
    for number, defect in enumerate(run.defects):
        for cell_id in defect.guessed:
            guessed[cell_id].append(number)
    news_of = news(run)
    changes = run.comparison.changes if run.comparison else []
    change_of = {change.id: change.kind for change in changes}
    looks: dict[_Look, int] = {}

    def look(cell: Cell) -> int:
        key = _Look(
            status=cell.status,
            kind=cell.kind,
            marks=tuple(cell.marks),
            baseline=cell.baseline,
            change=change_of.get(cell.id),
            news=news_of.get(cell.id),
            defect=numbers.get((cell.runner, cell.defect)),
            guessed=tuple(guessed.get(cell.id, ())),
            vectors=tuple(
                (v.name, v.category, v.status, v.kind, numbers.get((cell.runner, v.defect)))
                for v in cell.vectors
            ),
            conclusive=_conclusive(cell),
        )
        return looks.setdefault(key, len(looks))

    suspects = run.suspect_pairs()
    places = {column.runner: place for place, column in enumerate(columns)}
    rows = [
        {
            **_labels(row, list(cells.values())),
            "suspect": [[places[a], places[b]] for a, b in suspects.get(row, ())],
            "looks": [look(cells[c.runner]) if c.runner in cells else None for c in columns],
        }
        for row, cells in run.rows().items()
    ]
    data = {
        "statuses": STATUSES,
        "outcomes": _summary.OUTCOMES,
        "headings": _summary.HEADINGS,
        "changeNouns": _summary.CHANGE_NOUNS,
        "clearDb": Accuracy.CLEAR_DB,
        "rowsPerChunk": _ROWS_PER_CHUNK,
        "runners": [_runner(column) for column in columns],
        "rows": rows,
        "looks": [look._asdict() for look in looks],
        "defects": [_defect(defect) for defect in run.defects],
        "since": readable_time(run.comparison.old_started) if run.comparison else None,
        "changes": [change.model_dump(exclude_defaults=True) for change in changes],
        "answer": _table(run) if run.is_check else None,
    }
    return _inline(data)


def _table(run: Run) -> dict[str, Any]:
    """That of a check's answer. `first` is the cell that the page opens on."""
    answer, cells = run.answer(), {cell.id: cell for cell in run.cells}
    headings, *rows = answer.table()
    listed = [cells[line.cell] for line in answer.lines]
    first = min(
        listed, key=lambda c: (not c.failed, _answer.is_settled(c), STATUSES.index(c.status))
    )
    lines = [
        {
            "cell": cell.id,
            "texts": texts,
            "status": "inconclusive" if cell.undecided else cell.status,
        }
        for cell, texts in zip(listed, rows, strict=True)
    ]
    told = {"remarks": answer.remarks, "terms": _answer.terms(answer)}
    return {"headings": headings, "lines": lines, "first": first.id, **told}


def messages(run: Run, columns: list[Column]) -> str:
    """For the search. By row and column: the number of a cell's message, then of each vector's.

    `layers` has the number of the text with a cell's layers' names.
    """
    texts = {"": 0}

    def numbers(cell: Cell | None) -> list[int]:
        said = [cell.message, *(vector.message for vector in cell.vectors)] if cell else []
        found = [texts.setdefault(text[:_LONGEST_MESSAGE], len(texts)) for text in said]
        return found if any(found) else []

    rows = [[numbers(cells.get(c.runner)) for c in columns] for cells in run.rows().values()]
    names: dict[str, int] = {}
    layers = {
        cell.id: names.setdefault(" ".join(each.name for each in cell.layers).lower(), len(names))
        for cell in run.cells
        if cell.layers
    }
    return _inline({"texts": list(texts), "rows": rows, "names": list(names), "layers": layers})


def sweeps(run: Run) -> str:
    """Deflated and in base64, or nothing if the run has no sweep."""
    table = _sweep_table.table(run)
    return _deflated(json.dumps(table, separators=(",", ":"))) if table["rows"] else ""


def details(run: Run) -> Iterator[str]:
    """Whole cells with their commands, a chunk of rows at a time, deflated and in base64."""
    rows, is_check = list(run.rows().values()), run.is_check
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        entries = (
            f"[{_shown(cell, is_check).model_dump_json(exclude_none=True)},"
            f"{_commands(run, cell, is_check)}]"
            for cells in rows[start : start + _ROWS_PER_CHUNK]
            for cell in cells.values()
        )
        yield _deflated(f"[{','.join(entries)}]")


def _commands(run: Run, cell: Cell, is_check: bool) -> str:
    """The one that reruns it, and the verbs that take it: whole, and in each class of vector."""
    views = {"": cell}
    for category in dict.fromkeys(v.category for v in cell.vectors) if cell.failed else ():
        if worst := _worst_in(cell, category):
            views[category] = cell.model_copy(update={"status": worst.status, "kind": worst.kind})
    verbs = {
        name: [verb for verb in ("explain", "bisect") if run.can_triage(view, verb)]
        for name, view in views.items()
    }
    cause = {"cause": run.cause(cell)} if is_check else {}
    return json.dumps({"rerun": run.command(cell), "verbs": verbs, **cause})


def _worst_in(cell: Cell, category: str) -> VectorResult | None:
    vectors = [vector for vector in cell.vectors if vector.category == category]
    return cell.model_copy(update={"vectors": vectors}).worst_vector


def _deflated(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), 3)).decode()


def _inline(data: object) -> str:
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _defect(defect: Defect) -> dict[str, Any]:
    """Its cells are known from their looks."""
    told = defect.model_dump(exclude={"cells", "also", "guessed"})
    best = next(iter(defect.cells or defect.also), "")
    return {**told, "heading": defect.heading, "best": best}


def _conclusive(cell: Cell) -> tuple[str, ...]:
    """The classes in which other vectors make up for an inconclusive one."""
    found = []
    for category in dict.fromkeys(v.category for v in cell.vectors if v.status == "inconclusive"):
        worst = _worst_in(cell, category)
        found += [category] if worst and worst.status != "inconclusive" else []
    return tuple(found)


def _shown(cell: Cell, is_check: bool) -> Cell:
    if is_check:
        places = {id(vector): place for place, vector in enumerate(cell.vectors)}
        order = [places[id(vector)] for vector in _answer.worst_first(cell)]
        cell = cell.model_copy(update={"worst_first": order})
    if sentences := dict(_in_words(cell)):
        cell = cell.model_copy(update=sentences)
    if cell.sweep:
        # The accuracy table has the ULPs from the true result. A vector's are from PyTorch's.
        vectors = [vector.model_copy(update={"max_ulps": None}) for vector in cell.vectors]
        cell = cell.model_copy(update={"sweep": None, "vectors": vectors})
    if cell.layers:
        cell = _with_brief_layers(cell)
    # The sample that is worst for a gate is listed by its figures, as the others are.
    if not cell.failed or (is_check and cell.kind == "requirement"):
        return cell
    vectors = [vector.model_copy(update=_summary.figures(vector)) for vector in cell.vectors]
    return cell.model_copy(update={"vectors": vectors})


def _in_words(cell: Cell) -> Iterator[tuple[str, object]]:
    """The fields that the page shows as Python words them, and those that they replace."""
    if yardstick := _answer.yardstick(cell):
        yield "yardstick", yardstick
    if cell.gates:
        yield "unmeasured", [gate.words for gate in cell.unmeasured_gates]
    if written := next((v.generation for v in cell.vectors if v.generation), None):
        yield "parting", f"{str(written)[0].upper()}{str(written)[1:]}."
    if cell.agreement:
        yield "told", [_told(cell, figure) for figure in cell.agreement if figure.is_telling]
        yield "agreement", []
    if cell.cost:
        yield from (("cost", None), ("costs", str(cell.cost)))
    if cell.promotion:
        yield "advice", [f"{text[0].upper()}{text[1:]}." for text in cell.promotion.phrases()]
        yield "mend", cell.promotion.code if cell.promotion.is_confirmed else ""


def _told(cell: Cell, figure: Agreement) -> dict[str, object]:
    worst = [f"{name}: {figure.spell(value)}" for name, value in figure.worst]
    return {
        "against": figure.against,
        "samples": figure.samples,
        "gates": _answer.gates(cell, figure),
        "title": figure.title,
        "value": figure.spell(figure.value),
        "interval": figure.interval,
        "meaning": figure.meaning,
        "worst": worst,
    }


def _with_brief_layers(cell: Cell) -> Cell:
    """Digits that the page does not show would be most of a deep model's compressed size."""
    layers = []
    for layer in cell.layers:
        brief: dict[str, object] = {}
        for side, accuracy in (("own", layer.own), ("total", layer.total)):
            given = ((field, getattr(accuracy, field)) for field in _accuracy.FIELDS)
            rounded = {field: round(figure, 1) for field, figure in given if figure is not None}
            brief[side] = accuracy.model_copy(update=rounded)
        if layer.allowance_used:
            brief["allowance_used"] = float(f"{layer.allowance_used:.3g}")
        layers.append(layer.model_copy(update=brief))
    return cell.model_copy(update={"layers": layers})


def _labels(row: str, cells: list[Cell]) -> dict[str, str]:
    first = next((cell for cell in cells if cell.ops), cells[0])
    return {
        "id": row,
        "suite": first.suite,
        "family": _summary.family(first),
        "operator": _summary.operator(first),
        "name": first.case,
        "dtype": first.dtype,
        "ops": " ".join(dict.fromkeys(op for cell in cells for op in cell.ops)),
    }


def _runner(column: Column) -> dict[str, Any]:
    return {
        "name": column.runner,
        "version": column.version,
        "hardware": column.hardware,
        "declarations": column.declarations,
        "execution": [mark for mark in ("simulated", "emulated") if column.marks[mark]],
        "environments": {
            name: {"version": environment.version, "host": environment.host}
            for name, environment in column.environments.items()
        },
    }
