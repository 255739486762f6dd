"""What a run prints when it ends."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from runparity._api.records import Cell, Run
from runparity._base.text import counted, printable
from runparity._runs.gates import unmet_gates_of
from runparity._terminal.accuracy import accuracy_lines, layer_table
from runparity._terminal.agreement import agreement_lines, promotion_lines
from runparity._terminal.answer import answer_lines
from runparity._terminal.failure import explain_failure
from runparity._terminal.files import file_lines
from runparity._terminal.inside import inside_lines
from runparity._terminal.matrix import draw_matrix
from runparity._terminal.sweeps import sweep_lines

_MAX_ROWS = 60
_MAX_EXPLAINED = 10
_MAX_LISTED = 10
_MAX_DETAILED = 5
_MAX_DETAILED_TASKS = 15


def summarise(run: Run, folder: Path, details: bool = True) -> Iterator[Text]:
    written = Text(printable(f"Written to {folder}: results.json, matrix.html, matrix.md"))
    if run.is_check:
        yield from answer_lines(run, folder, details)
        yield from (Text(printable(line)) for line in _remarks(run, shlex.quote(str(folder))))
        yield written
        return
    unexpected = [cell for cell in run.cells if cell.unexpected]
    unexpected += [cell for cell in run.cells if cell.undecided]
    for cell in unexpected[:_MAX_EXPLAINED] if details else []:
        headline, *rest = explain_failure(cell, run, folder).split("\n")
        yield from (Text(headline, "bold red"), *map(Text, rest), Text())
    if details and len(unexpected) > _MAX_EXPLAINED:
        more = counted(len(unexpected) - _MAX_EXPLAINED, "more cell")
        yield from (Text(f"{more}: see the reports."), Text())
    has_tasks = any(cell.task for cell in run.cells)
    if details and len(run.cells) <= (_MAX_DETAILED_TASKS if has_tasks else _MAX_DETAILED):
        for cell in run.cells:
            yield from _accuracy(cell, cell in unexpected, bool(run.selection.get("layers")))
    yield from sweep_lines(run)
    rows = list(run.rows())
    if len(rows) > _MAX_ROWS:
        shown = list(dict.fromkeys(cell.row for cell in unexpected))[:_MAX_ROWS]
        yield from draw_matrix(run, shown)
        yield Text(f"{len(shown)} of {len(rows):,} rows shown; the reports have them all.", "dim")
    elif rows:
        yield from draw_matrix(run, rows)
    yield Text()
    yield from (Text(printable(line)) for line in _remarks(run, shlex.quote(str(folder))))
    yield Text(_tally(run), "bold red" if unexpected else "bold")
    yield written


def _accuracy(cell: Cell, is_explained: bool, with_layers: bool) -> Iterator[Text]:
    lines = (
        [] if is_explained else [*file_lines(cell), *accuracy_lines(cell), *agreement_lines(cell)]
    )
    lines += [] if is_explained else inside_lines(cell)
    lines += [f"cost: {cell.cost}"] if cell.cost and lines else []
    lines += (
        [f"note: {note}" for note in (*cell.doubts, *cell.notes)] if lines and cell.task else []
    )
    lines += [] if is_explained else promotion_lines(cell)
    free = [v for v in cell.vectors if v.drift and not (v.generation or is_explained)]
    drifts = [f"vector {vector.name!r}: {vector.drift}" for vector in free]
    table = layer_table(cell) if with_layers and cell.layers else []
    if lines or drifts or table:
        yield Text(printable(cell.id), "bold")
        yield from (Text(printable(f"  {line}")) for line in [*lines, *drifts])
        yield from (Text("  ") + line for line in table)
        yield Text()


def _remarks(run: Run, folder: str) -> Iterator[str]:
    yield from run.notes
    stamps = (stamp for each in run.environments.values() for stamp in each.artifact)
    yield from dict.fromkeys(map(str, stamps))
    for status in ("skipped", "incomplete"):
        cells = [cell for cell in run.cells if cell.status == status]
        reasons = Counter(cell.message.partition("\n")[0] for cell in cells)
        for reason, count in reasons.most_common(_MAX_LISTED):
            yield f"{counted(count, 'cell')} {status}: {reason}"
        if cells and status == "incomplete":
            yield f"To finish: runparity run --resume --out {folder}"
    if run.cells and not any(cell.has_verdict for cell in run.cells) and not run.is_check:
        yield "No cell got a verdict."
        if any(cell.status == "compiled" for cell in run.cells) and not run.selection.get(
            "allow_compiled"
        ):
            yield "If you mean only to compile, add --allow-compiled."
    overrides = Counter(override for cell in run.cells for override in cell.overrides)
    yield from _listed(
        "Tolerance overrides", [f"{o} ({counted(n, 'cell')})" for o, n in overrides.items()]
    )
    yield from _listed("Flaky", [cell.id for cell in run.cells if cell.flaky])
    spoilt = [
        cell.id
        for cell in run.cells
        if cell.promotion and any(kept.cause == "model" for kept in cell.promotion.modules)
    ]
    yield from _listed("Spoilt by half precision in PyTorch itself, whatever the verdict", spoilt)
    rows = run.rows()
    suspects = [row for row in run.suspect_rows() if any(c.unexpected for c in rows[row].values())]
    yield from _listed("Failed on every runner, so suspect the case first", suspects)
    fixed = [cell.id for cell in run.cells if cell.baseline == "fixed"]
    yield from _listed("Fixed, but still in the baseline", fixed)
    yield from _listed("Stale baseline entries, for no cell", run.stale_baseline_entries)
    if run.is_check:
        return
    if run.defects:
        new = sum(defect.is_new for defect in run.defects)
        found = counted(len(run.defects), "defect") + f", {new:,} of them uncatalogued" * bool(new)
        yield f"The failures come from {found}. To list them: runparity defects {folder}"
    missed, unmeasured = unmet_gates_of(run.cells)
    yield from _listed("Gates that are not met, which no baseline excuses", missed + unmeasured)
    if fixed or run.stale_baseline_entries or any(map(_is_acceptable, run.cells)):
        yield f"To record this run as the baseline: runparity accept {folder}"


def _is_acceptable(cell: Cell) -> bool:
    is_amiss = cell.failed or cell.status == "inconclusive"
    return is_amiss and cell.baseline != "known" and not cell.missed_gates


def _listed(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"{title}:"
        yield from (f"  {item}" for item in items[:_MAX_LISTED])
    if len(items) > _MAX_LISTED:
        yield f"  and {len(items) - _MAX_LISTED:,} more"


def _tally(run: Run) -> str:
    statuses = Counter(cell.status for cell in run.cells)
    known = sum(cell.failed and not cell.unexpected for cell in run.cells)
    counts = {
        "passed": statuses["pass"],
        "failed unexpectedly": sum(cell.unexpected for cell in run.cells),
        "failed as known": known,
        "inconclusive": statuses["inconclusive"],
        "only compiled": statuses["compiled"],
        "skipped": statuses["skipped"],
        "incomplete": statuses["incomplete"],
    }
    parts = [f"{count:,} {what}" for what, count in counts.items() if count or what == "passed"]
    tally = f"{counted(len(run.cells), 'cell')}: {', '.join(parts)}."
    if unmeasured := sum(len(cell.unmeasured_gates) for cell in run.cells):
        tally += f" {counted(unmeasured, 'gate')} could not be measured."
    return tally
