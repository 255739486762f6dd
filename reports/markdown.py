"""matrix.md: a summary that fits a GitHub step summary."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from runparity import Cell, Run, SweepResult

from . import _accuracy, _answer, _summary, _sweep_table
from ._doubts import Doubt, doubts
from ._summary import HEADINGS, OUTCOMES, SUSPECT, Column
from ._text import counted, one_line

# GitHub drops a step summary over 1 MiB. The sections' limits add up to less.
_MATRIX_BYTES = 400_000
_DEFECTS_BYTES = 120_000
_SECTION_BYTES = 60_000
_ROWS_SHOWN_WHOLE = 150
_MODELS_SHOWN = 50
_UNSAFE_IN_CODE_SPAN = re.compile(r"[<>|`\\]|\]\(")
_PUNCTUATION = re.compile(r"[^\w\s,;=/'-]|_")
_PLAIN_WORD = re.compile(r"\(?(?:[^\W_]+(?:['-][^\W_]+)*|\d[\d,.]*%?|=)\)?")
_SAMPLES_SHOWN = 5


def render(run: Run) -> str:
    columns = _summary.columns(run)
    sections = [
        *(_of_check(run) if run.is_check else _of_matrix(run, columns)),
        _section("Tolerance overrides", _tally(cell.overrides for cell in run.cells)),
        _section("Notes on cells", _tally(cell.notes for cell in run.cells)),
        _section("Runners", _runners(columns)),
    ]
    return "\n\n".join("\n".join(lines).rstrip() for lines in sections if lines) + "\n"


def _of_check(run: Run) -> list[list[str]]:
    answer, cells = run.answer(), {cell.id: cell for cell in run.cells}
    headings, *rows = answer.table()
    table = [_header(*map(str.capitalize, headings)), *(_row(*map(_prose, row)) for row in rows)]
    findings = []
    for line in sorted(answer.lines, key=lambda line: _answer.is_settled(cells[line.cell])):
        name = _prose(", ".join(filter(None, [line.model, line.file, line.runtime])))
        told = list(_findings(run, cells[line.cell]))
        findings += ["\n\n".join([f"## {name}", *told])] if told else []
    return [
        [f"# {_prose(answer.headline)}", "<!-- runparity check -->"],
        _within(_SECTION_BYTES, (f"- {_prose(t)}" for t in answer.doubts + _summary.notices(run))),
        _within(_SECTION_BYTES, table),
        _within(_SECTION_BYTES, map(_prose, [*answer.remarks, *_answer.terms(answer)])),
        _within(_DEFECTS_BYTES, (f"{finding}\n" for finding in findings)),
        _section("Changes", _changes(run)),
        *_of_models(run),
    ]


def _findings(run: Run, cell: Cell) -> Iterator[str]:
    """The paragraphs on one line of a check's answer."""
    cause, command = run.cause(cell)
    wrong = [v for v in _answer.worst_first(cell) if v.status == "mismatch"]
    yield from filter(None, ["" if wrong else _code(cell.message), _prose(_answer.yardstick(cell))])
    if cause:
        yield f"{_prose(cause)} {_code(command, 2000)}".strip()
    if wrong:
        rows = [_row(_code(v.name), _code(v.message)) for v in wrong[:_SAMPLES_SHOWN]]
        yield "\n".join([_header("Worst samples", "What is wrong"), *rows])
    if layers := [_code(layer.name) for layer in cell.layers if layer.status == "mismatch"]:
        share = f"{len(layers):,} of {counted(len(cell.layers), 'layer')}"
        whose = "the file's" if cell.inside else "PyTorch's"
        yield f"Wrong on {whose} own inputs: {share}, beginning with {layers[0] or 'the model'}."
    if cell.fit:
        yield "\n".join(f"- {_prose(sentence)}" for sentence in cell.fit)


def _of_models(run: Run) -> list[list[str]]:
    return [
        _section("Agreement with PyTorch", _agreement(run)),
        _section("Cost", (f"- {_code(c.id)}: {c.cost}" for c in run.cells if c.cost)),
        _section("Modules to keep in float32", _promotions(run)),
        _section("Accuracy and layers", _models(run)),
    ]


def _of_matrix(run: Run, columns: list[Column]) -> list[list[str]]:
    body = [
        _section("Matrix", _matrix(run), _MATRIX_BYTES),
        _section("Defects", _defects(run), _DEFECTS_BYTES),
        _section("Inconclusive cells", _doubts(doubts(run))),
        _section("Largest errors in ULPs", _sweeps(run)),
        *_of_models(run),
    ]
    if len(body[0]) > _ROWS_SHOWN_WHOLE:
        body.append(body.pop(0))  # Nobody would scroll past the matrix to find the defects.
    return [
        ["# Conformance matrix", "", f"**{_summary.headline(run)}.**"],
        _within(_SECTION_BYTES, (f"- {_code(notice)}" for notice in _summary.notices(run))),
        _within(_SECTION_BYTES, _totals(columns)),
        _section("Changes", _changes(run)),
        *body,
    ]


def _prose(text: str) -> str:
    """A sentence that may quote a user's text. Whatever is no plain word is shown as code."""

    def shown(word: str) -> str:
        stem = word.rstrip(".,;:")
        return word if not stem or _PLAIN_WORD.fullmatch(stem) else _code(stem) + word[len(stem) :]

    return " ".join(map(shown, one_line(text, 2000).split()))


def _code(text: str, limit: int = 300) -> str:
    """Show text as it is: no markup, link, mention or table border takes effect."""
    line = one_line(text, limit)
    if _UNSAFE_IN_CODE_SPAN.search(line):
        return f"<code>{_PUNCTUATION.sub(lambda match: f'&#{ord(match[0])};', line)}</code>"
    return f"`{line}`" if line else ""


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _header(*titles: str) -> str:
    return f"{_row(*titles)}\n{'|---' * len(titles)}|"


def _within(limit: int, lines: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for line in lines:
        limit -= len(line.encode()) + 1
        if limit < 0:
            return [*kept, "", "The rest is left out for size. See matrix.html."]
        kept.append(line)
    return kept


def _section(title: str, lines: Iterable[str], limit: int = _SECTION_BYTES) -> list[str]:
    kept = _within(limit, lines)
    return [f"## {title}", "", *kept] if kept else []


def _totals(columns: list[Column]) -> Iterator[str]:
    yield _header("Runner", "Version", *HEADINGS.values(), "Of all cells")
    for column in columns:
        counts = [f"{column.count(outcome):,}" for outcome in OUTCOMES if outcome != "no verdict"]
        unjudged = [f"{n:,} {s}" for s in OUTCOMES["no verdict"] if (n := column.statuses[s])]
        marked = ", ".join(f"{count:,} {mark}" for mark, count in column.marks.items())
        name, version = _code(column.runner), _code(column.version)
        yield _row(name, version, *counts, ", ".join(unjudged) or "0", marked)


def _changes(run: Run) -> Iterator[str]:
    if run.comparison is None:
        return
    since = _code(run.comparison.old_started) or "the earlier run"
    kinds = Counter[str](change.kind for change in run.comparison.changes)
    yield f"**{_summary.describe_changes(kinds)}** since {since}.\n"
    for runner, differences in run.comparison.environments.items():
        yield f"- {_code(runner)}: {', '.join(map(_code, differences))}"
    if run.comparison.changes:
        yield "\n" + _header("Change", "Cell", "Before", "Now", "Detail", "Next step")
    unexpected = {cell.id for cell in run.cells if cell.unexpected}
    for change in sorted(run.comparison.changes, key=lambda change: change.id not in unexpected):
        detail = "; ".join(filter(None, [*change.marks, change.detail, *change.context]))
        step = _code(shlex.join(change.bisect or change.explain or []), 2000)
        yield _row(change.kind, _code(change.id), change.before, change.after, _code(detail), step)


def _matrix(run: Run) -> Iterator[str]:
    rows, runners, suspects = run.rows(), run.runners, set(run.suspect_rows())
    if len(rows) > _ROWS_SHOWN_WHOLE:
        notable = [row for row, cells in rows.items() if any(map(_is_notable, cells.values()))]
        notable.sort(key=lambda row: not any(cell.unexpected for cell in rows[row].values()))
        left_out = counted(len(rows) - len(notable), "row")
        kinds = "failed, fixed, flaky, inconclusive or incomplete"
        yield f"Not shown: {left_out} with no {kinds} cell.\n"
        rows = {row: rows[row] for row in notable}
    if rows:
        yield _header("Case", *map(_code, runners))
    for row, cells in rows.items():
        flag = f" ⚠ {SUSPECT}" if row in suspects else ""
        yield _row(_code(row) + flag, *(_cell(cells[r]) if r in cells else "" for r in runners))


def _is_notable(cell: Cell) -> bool:
    is_open = cell.status in ("incomplete", "inconclusive")
    return cell.failed or cell.flaky or is_open or cell.baseline == "fixed"


def _cell(cell: Cell) -> str:
    text = _summary.verdict(cell)
    remarks = [*([cell.baseline] if cell.baseline else []), *cell.marks]
    text = f"**{text}**" if cell.unexpected or cell.undecided else text
    text = f"{text} _{', '.join(remarks)}_" if remarks else text
    return f"{text} {_code(cell.defect)}" if cell.failed and cell.defect else text


def _defects(run: Run) -> Iterator[str]:
    """Those with unexpected failures first."""
    unexpected = {cell.id for cell in run.cells if cell.unexpected}
    if run.defects:
        yield _header("Defect", "Runner", "Severity", "Cells", "Unexpected", "Title", "Example")
    for defect in sorted(run.defects, key=lambda defect: unexpected.isdisjoint(defect.cells)):
        cells = defect.every_cell
        name = _code(defect.id) + (" **uncatalogued**" if defect.is_new else "")
        name += " _a guess_" if defect.is_guess else ""
        counts = f"{len(cells):,}", f"{len(unexpected.intersection(defect.cells)):,}"
        texts = _code(defect.title, 160), _code(cells[0].removesuffix(f"-{defect.runner}"))
        yield _row(name, _code(defect.runner), defect.severity, *counts, *texts)


def _doubts(found: list[Doubt]) -> Iterator[str]:
    if found:
        yield _header("Cells", "Unexpected", "Runner", "Status", "Cause", "Example")
    for cause in found:
        first = cause.cells[0]
        counts = f"{len(cause.cells):,}", f"{cause.unexpected:,}"
        yield _row(*counts, _code(first.runner), first.status, _code(cause.title), _code(first.row))


def _agreement(run: Run) -> Iterator[str]:
    figures = ((cell, figure) for cell in run.cells for figure in cell.agreement)
    rows = [(c, f) for c, f in figures if f.against == "reference" and f.is_telling]
    if rows:
        yield _header(
            "Case", "Runner", "Figure", "Value (95% interval)", "Required", "Worst sample"
        )
    for cell, figure in rows:
        gates = (
            f"{_code(gate)} {outcome if outcome == 'met' else f'**{outcome}**'}"
            for gate, outcome in _answer.gates(cell, figure).items()
        )
        names = _code(cell.row), _code(cell.runner), f"{_code(figure.title)} {figure.meaning}"
        worst = _code(figure.worst[0][0]) if figure.worst else ""
        yield _row(*names, str(figure), ", ".join(gates), worst)


def _sweeps(run: Run) -> Iterator[str]:
    if rows := run.sweeps():
        yield "From the true result, with the share that is correctly rounded. Bold has failed.\n"
        yield _header("Function", "Inputs", "PyTorch", *map(_code, run.runners))
    for row, cells in rows.items():
        most = _sweep_table.widest(cells)
        errors = dict.fromkeys(run.runners, "")
        for runner, (cell, sweep) in cells.items():
            text = _ulps(sweep, "runtime") if sweep else cell.status
            text += f", {cell.status}" * bool(sweep and cell.status not in ("pass", "mismatch"))
            errors[runner] = f"**{text}**" if cell.status == "mismatch" else text
        yield _row(_code(row), most.inputs_in_words, _ulps(most, "pytorch"), *errors.values())


def _ulps(sweep: SweepResult, side: str) -> str:
    ulps = getattr(sweep, side)
    return f"{ulps.largest_in_words} ({ulps.share_in_words})"


def _promotions(run: Run) -> Iterator[str]:
    for cell in run.cells:
        if cell.promotion:
            yield f"- {_code(cell.id)}"
            yield from (f"  - {_code(phrase)}" for phrase in cell.promotion.phrases())


def _models(run: Run) -> Iterator[str]:
    """A runner that narrows has figures for every case, so failures and models come first."""
    cells = [cell for cell in run.cells if _has_model_row(cell)]
    has_figures = any(_accuracy.has_figures(cell.worst_vector) for cell in cells)
    # A check has named its wrong layers already.
    if not cells or (run.is_check and not has_figures):
        return
    if has_figures:
        yield f"Signal to noise, so higher is better. {_accuracy.MEANING}\n"
    if any("by-layers" in cell.marks for cell in cells):
        yield "_by-layers_: the whole model could not tell, so its layers were judged apart.\n"
    cells.sort(key=lambda cell: (not cell.unexpected, not cell.failed, not cell.layers))
    titles = [*map(str.capitalize, _accuracy.NAMES), "Nearer the float model?"] * has_figures
    yield _header("Case", "Runner", "Status", *titles, "First wrong layer")
    for cell in cells[:_MODELS_SHOWN]:
        worst = cell.worst_vector
        figures = [*map(_accuracy.decibels, _accuracy.figures(worst)), _accuracy.nearness(worst)]
        layer = _code(_accuracy.first_wrong_layer(cell) or "")
        yield _row(_code(cell.row), _code(cell.runner), _cell(cell), *figures * has_figures, layer)
    if left_out := cells[_MODELS_SHOWN:]:
        yield f"\nNot shown: {counted(len(left_out), 'more cell')}. See matrix.csv."


def _has_model_row(cell: Cell) -> bool:
    is_placed = _accuracy.first_wrong_layer(cell) is not None or "by-layers" in cell.marks
    return is_placed or _accuracy.has_figures(cell.worst_vector)


def _tally(lists: Iterable[list[str]]) -> Iterator[str]:
    return (f"- {_code(text)} ({cells})" for text, cells in _summary.tally(lists))


def _runners(columns: list[Column]) -> Iterator[str]:
    for column in columns:
        yield f"- {_code(column.runner)}"
        yield from (f"  - {_code(f'{name}: {value}')}" for name, value in column.facts().items())
