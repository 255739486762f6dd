"""One failed cell, in words."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from runparity._api.answers import OWN_MODEL
from runparity._api.records import Cell, Run, VectorResult
from runparity._base.text import printable
from runparity._terminal.accuracy import accuracy_lines
from runparity._terminal.agreement import agreement_lines, promotion_lines
from runparity._terminal.files import file_lines
from runparity._terminal.inside import inside_lines

_MAX_MESSAGE_LINES = 6
_MAX_LINE = 400
_MAX_NAMED = 8
_NO_FAILURE = ("pass", "inconclusive", "skipped")


def explain_failure(cell: Cell, run: Run, folder: Path | None = None) -> str:
    defect = run.defects_by_cell().get(cell.id)
    lines = [f"defect: {defect.label(cell.id)}"] if defect else []
    body = "\n".join([*lines, *failure_lines(cell, run, folder), f"rerun: {run.command(cell)}"])
    return printable(f"{cell.id}: {_verdict(cell)}\n{textwrap.indent(body, '  ')}")


def _verdict(result: Cell | VectorResult) -> str:
    if result.kind:
        return f"{result.status} ({result.kind})"
    return f"{result.status} at {result.stage}" if result.stage else result.status


def failure_lines(cell: Cell, run: Run, folder: Path | None) -> Iterator[str]:
    worst = cell.worst_vector
    failed = [vector for vector in cell.vectors if vector.status not in _NO_FAILURE]
    if worst is not None and cell.stage in ("load", "run", "compare"):
        noun = "sample" if OWN_MODEL in cell.tags else "vector"
        yield f"{noun} {worst.name!r}{'' if worst.step is None else f', step {worst.step}'}"
    message = cell.message.splitlines()
    yield from (line[:_MAX_LINE] for line in message[:_MAX_MESSAGE_LINES])
    if worst is not None and OWN_MODEL not in cell.tags:
        yield from _element(worst)
    if others := [v for v in failed if v is not worst and cell.stage in ("run", "compare")]:
        named = ", ".join(
            v.name + f": {_verdict(v)}" * (_verdict(v) != _verdict(cell))
            for v in others[:_MAX_NAMED]
        )
        more = len(others) - _MAX_NAMED
        yield f"also failed: {named}" + f", and {more:,} more" * (more > 0)
    yield from file_lines(cell)
    yield from accuracy_lines(cell)
    yield from agreement_lines(cell)
    yield from inside_lines(cell)
    first = next((layer for layer in cell.layers if layer.status == "mismatch"), None)
    if first and not (cell.inside or (worst and worst.layer)):
        yield f"layer {first.name}, on PyTorch's inputs: {first.message[:_MAX_LINE]}"
    if cell.baseline == "changed":
        yield f"not the known failure: {cell.baseline_note}"
    if cell.execution != "native":
        yield f"{cell.execution}, not run on the real target"
    if cell.fallback:
        yield "fallback: the delegate took none of the graph"
    yield from (
        f"note: {note[:_MAX_LINE]}" for note in [*cell.notes, *(worst.notes if worst else [])]
    )
    yield from (f"tolerance override: {override}" for override in cell.overrides)
    yield from promotion_lines(cell)
    if cell.log and folder is not None:
        yield f"log:   {folder / cell.log}"


def _element(vector: VectorResult) -> Iterator[str]:
    if element := vector.worst:
        tensor = (
            "the input" if vector.kind == "overwritten-input" else f"output {vector.output or 0}"
        )
        tensor += f" of layer {vector.layer}" if vector.layer else ""
        place = element.place if element.operands else f"{tensor}, index {element.index}"
        yield f"worst element: {place}"
        yield f"  expected   {element.expected!r}"
        yield f"  actual     {element.actual!r}"
        yield f"  error      {element.error:.3g}"
        yield f"  allowance  {element.allowance:.3g}"
