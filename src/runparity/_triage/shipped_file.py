"""The work of `explain` and `repro` on a user's own file."""

import bisect
import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jinja2 import Template

from runparity._api.parts import Layer
from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._base.text import columns, counted, first_line
from runparity._engine.analysis import Bench
from runparity._graph.literals import data_file
from runparity._inside.analysis import FileFindings
from runparity._inside.examination import Row
from runparity._inside.looking import Look, look_inside, precision_of, replaying
from runparity._inside.pieces import Piece, against_pytorch, cut_out, drawn_on_both_sides
from runparity._triage.answers import Answer
from runparity._triage.inquiry import Inquiry
from runparity._triage.reproductions import NEEDS_REAL_VALUES, VALUES_IN_WORDS
from runparity._triage.runner_calls import CANNOT_TELL
from runparity._triage.script import FOUND, Check, check_script
from runparity._workers.attempt import Failure

_MOST_EXPLAINED = 5
_MOST_NODES = 6
# A piece whose result moves by so many epsilons when its operators are fused is wrong, and not
# only rounded otherwise.
_FUSED_EPSILONS = 2**10
_CULPRITS = {
    "runtime": "The format's own reference gives another answer for these nodes, so the runtime "
    "is at fault.",
    "file": "The format's own reference agrees with the runtime on these nodes, so the file itself "
    "is wrong: look at how it was exported.",
}


def explain_file(inquiry: Inquiry, *, show_all: bool) -> Answer:
    with _looking(inquiry) as (bench, look):
        wrong = _wrong(inquiry, look)
        culprits = [_culprit(inquiry, bench, look, row) for row in wrong[:_MOST_EXPLAINED]]
    cell, inside = inquiry.cell, inquiry.cell.inside
    assert inside
    lines = [f"On {cell.layers_vector!r}, {inside}.", *filter(None, [inside.change])]
    for row, culprit in zip(wrong, culprits, strict=False):
        lines += ["", f"{row.layer.name} ({', '.join(row.layer.ops)}): {row.layer.message}"]
        lines += (
            [f"  In the file: {', '.join(row.layer.nodes[-_MOST_NODES:])}"]
            if row.layer.nodes
            else []
        )
        lines += [f"  {_CULPRITS[culprit]}"] if culprit else []
    if not wrong and not inside.change:
        lines.append("No layer that was paired is wrong on the file's own inputs to it.")
    shown = [layer for layer in cell.layers if show_all or layer.status != "pass"]
    lines += ["", *_table(shown)] if show_all or len(shown) > len(culprits) else []
    facts = {
        "cause": "fusion" if inside.tapping == "cures" else next(iter(culprits), None),
        "culprit": wrong[0].layer.name if wrong else None,
        **json.loads(cell.model_dump_json(include={"layers", "inside"})),
        "passes": [],
    }
    return Answer(facts, lines)


def write_file_repro(inquiry: Inquiry, out: Path, real_values: bool) -> Answer:
    spare = inquiry.pool.make_folder() / out.name
    with _looking(inquiry) as (bench, look):
        try:
            pieces = list(_pieces(inquiry, bench, look))
        except Failure as failure:
            raise UsageError(f"{first_line(failure.message)}. `runparity explain` works.") from None
    allowed = (piece for piece in pieces if piece.is_drawn != real_values)
    tried = ((piece, _tried(inquiry, piece, spare)) for piece in allowed)
    piece, check = next((pair for pair in tried if pair[1].reproduces), (None, None))
    if piece is None or check is None:
        lines = [NEEDS_REAL_VALUES, "To write it with them, add --real-values."]
        lines = ["The piece does not show the failure by itself."] if real_values else lines
        return Answer({"out": None, "files": [], "reproduces": False}, lines, 1)
    files, operators = _write(inquiry, piece, out), piece.excerpt.operators
    values = "drawn" if piece.is_drawn else "real"
    lines = [
        f"A piece of {counted(len(operators), 'operator')} shows it: {', '.join(operators[:12])}",
        f"Wrote {' and '.join(map(str, files))}.",
        *VALUES_IN_WORDS["drawn" if piece.is_drawn else "real"],
        f"It needs only NumPy and the toolchain, and compares with {_source(inquiry, piece)}.",
        f"Run here, it shows the failure (exit status {check.exit_status}):",
        f"  {check.last_words}",
    ]
    facts = {"out": str(out), "files": [*map(str, files)], "ops": operators, "values": values}
    return Answer(facts | check._asdict(), lines)


@contextlib.contextmanager
def _looking(inquiry: Inquiry) -> Iterator[tuple[Bench, Look]]:
    inquiry.evaluate_again()
    cell, found = inquiry.cell, inquiry.outcome.addition(FileFindings)
    if found is None:
        reasons = [note for note in cell.notes if note.startswith("only the whole")]
        reason = next(iter(reasons), f"it is {cell.how}, and only wrong values have a layer")
        raise UsageError(f"{cell.id} cannot be looked into: {reason}.")
    with look_inside(found.bench, found.vector) as look:
        yield found.bench, look


def _wrong(inquiry: Inquiry, look: Look) -> list[Row]:
    blamed = {layer.name for layer in inquiry.cell.layers if layer.status == "mismatch"}
    return [row for row in look.rows if row.layer.name in blamed]


def _piece_of(bench: Bench, look: Look, row: Row) -> Piece | None:
    if not (row.match and row.match.tensor in look.paired):
        return None
    return cut_out(bench, look, look.paired, row.match.tensor, row.limit)


def _culprit(inquiry: Inquiry, bench: Bench, look: Look, row: Row) -> str | None:
    try:
        piece = _piece_of(bench, look, row)
    except Failure as failure:
        if failure.status != "unsupported":
            raise
        return None
    check = piece and _tried(inquiry, piece, inquiry.pool.make_folder() / "piece.py")
    if check and (check.reproduces or check.exit_status == 0):
        return "runtime" if check.reproduces else "file"
    return None


def _pieces(inquiry: Inquiry, bench: Bench, look: Look) -> Iterator[Piece]:
    """Those that need no word on PyTorch come first."""
    if inquiry.cell.inside and inquiry.cell.inside.tapping == "cures":
        fused = _fused_piece(inquiry, bench, look)
        yield from (fused.drawn(), replace(fused, expected=None), fused)
    pieces = ((row, _piece_of(bench, look, row)) for row in _wrong(inquiry, look))
    row, piece = next((pair for pair in pieces if pair[1]), (None, None))
    if row and piece:
        with replaying(bench):
            others = drawn_on_both_sides(piece, row), piece, against_pytorch(piece, row)
        yield from filter(None, (piece.drawn(), *others))


def _fused_piece(inquiry: Inquiry, bench: Bench, look: Look) -> Piece:
    """The shortest run of paired tensors over which the plain answer leaves the tapped one."""
    paired, spare = look.paired, inquiry.pool.make_folder() / "piece.py"
    limit = min(_FUSED_EPSILONS * precision_of(bench, look.tape).epsilon, 0.25)

    @functools.cache
    def between(first: int, last: int) -> Piece:
        piece = cut_out(bench, look, paired[:first], paired[last], limit)
        return replace(piece, expected=paired[last].load())

    def shows(first: int, last: int) -> bool:
        return _tried(inquiry, between(first, last), spare).reproduces

    last = bisect.bisect(range(len(paired) - 1), False, key=lambda last: shows(0, last))
    first = bisect.bisect(range(1, last + 1), False, key=lambda first: not shows(first, last))
    return between(first, last)


def _tried(inquiry: Inquiry, piece: Piece, out: Path) -> Check:
    inquiry.trials += 1
    _write(inquiry, piece, out)
    return check_script(out, inquiry)


def _write(inquiry: Inquiry, piece: Piece, out: Path) -> list[Path]:
    template = Path(__file__).with_name("piece.py.in").read_text(encoding="utf-8")
    environment, data = inquiry.outcome.environment, data_file(out)
    text = Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        operators=", ".join(dict.fromkeys(piece.excerpt.operators)),
        runtime=f"{next(iter(environment.versions), '')} {environment.version}",
        data=data.name,
        values=VALUES_IN_WORDS["drawn" if piece.is_drawn else "real"][0],
        code=piece.excerpt.code,
        has_expected=piece.expected is not None,
        source=_source(inquiry, piece),
        limit=piece.limit,
        found=FOUND,
        cannot_tell=CANNOT_TELL,
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, text)
    write_atomically(data, piece.data())
    return [out, data]


def _source(inquiry: Inquiry, piece: Piece) -> str:
    if piece.expected is None:
        return "the format's own reference"
    is_fused = inquiry.cell.inside and inquiry.cell.inside.tapping == "cures"
    return "the runtime when it fuses nothing" if is_fused else "PyTorch"


def _table(layers: list[Layer]) -> Iterator[str]:
    rows = [["LAYER", "VERDICT", "OWN dB", "TOTAL dB", ""]]
    for layer in layers:
        figures = (side.delivered_db or side.runtime_db for side in (layer.own, layer.total))
        spelled = ("" if figure is None else f"{figure:.1f}" for figure in figures)
        rows.append([layer.name, layer.status, *spelled, layer.message])
    yield from (line.plain for line in columns(rows))
