"""An explanation, in words and as JSON."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from runparity._api.records import VectorResult
from runparity._base.text import columns
from runparity._graph.graph import Step
from runparity._triage.explain import Explanation

_MAX_LAYERS = 24
_FIGURES = {"status", "kind", "message", "max_abs_error", "max_ulps", "snr_db", "allowance_used"}
_CAUSES = {
    "operator": "It fails alone, on PyTorch's own inputs",
    "combination": "It does not fail alone, but does together with those before it",
    "accumulation": "None before it is wrong on clean inputs, and it is right for the inputs "
    "that it got. The error builds up, and leaves the allowance here",
    "state": "Its write to a buffer is lost. The runtime's answer is the one that PyTorch gives "
    "when each call begins with the buffer's first value",
}


def as_json(found: Explanation) -> dict[str, Any]:
    return {
        "cause": found.cause,
        "culprit": found.culprit and _step(found.culprit),
        "evidence": found.evidence and _figures(found.evidence),
        "involved": [_step(step) for step in found.involved],
        "method": found.method,
        "layers": [{**_step(step), **_figures(verdict)} for step, verdict in found.layers],
        "passes": list(found.passes),
        "notes": found.notes,
    }


def as_lines(found: Explanation, *, show_all: bool) -> Iterator[str]:
    if found.culprit is None:
        yield "No operator is at fault: it goes wrong in passing an input or a weight through."
    else:
        origin = found.culprit.origin
        title = "First over its allowance" if found.cause == "accumulation" else "At fault"
        yield f"{title}: {found.culprit.op}"
        if origin.module or origin.module_class:
            yield f"  module  {origin.module or 'the outermost'} ({origin.module_class})"
        if origin.file:
            yield f"  source  {_place(found.culprit)}"
        if origin.code:
            yield f"          {origin.code}"
        yield f"{_CAUSES[found.cause]}:"
        if found.evidence:
            yield "  " + found.evidence.message.partition("\n")[0]
    if found.cause == "combination":
        yield "Those operators:"
        shown = found.involved[:-1] if show_all else found.involved[-_MAX_LAYERS:-1]
        yield from _table([["", step.op, step.origin.module, _place(step)] for step in shown])
        if len(found.involved) > 2:
            yield f"It takes {len(found.involved)} operators. `runparity reduce` may find fewer."
    yield from _guilt(found.passes)
    yield from found.notes
    if found.layers:
        yield ""
        yield "Error by layer:" if found.method == "exposing" else "The graph, cut after:"
        yield from _layers(found, show_all)


def _guilt(passes: Sequence[str]) -> Iterator[str]:
    if passes:
        yield f"Guilty pass: {passes[-1]}. With it turned off, the answer is right."
    if earlier := passes[:-1]:
        yield f"  The failure also goes without {' or '.join(earlier)}, which prepares for it."


def _layers(found: Explanation, show_all: bool) -> Iterator[str]:
    count = len(found.layers)
    at = next((i for i, (step, _) in enumerate(found.layers) if step is found.culprit), 0)
    chosen = {*range(count)}
    if count > _MAX_LAYERS and not show_all:
        chosen &= {*range(0, count, -(-count // 12)), *range(at - 3, at + 4), count - 1}
    rows = [["", "NODE", "OPERATOR", "MODULE", "MAX ERROR", "SNR dB", "OF ALLOWANCE", "VERDICT"]]
    for index in sorted(chosen):
        step, verdict = found.layers[index]
        figures = (verdict.max_abs_error, verdict.snr_db, verdict.allowance_used)
        if verdict.kind == "overwritten-input":  # They describe the outputs, which may be right.
            figures = (None, None, None)
        row = [">" if step is found.culprit else "", step.name, step.op, step.origin.module]
        row += ["" if figure is None else f"{figure:.3g}" for figure in figures]
        rows.append([*row, verdict.kind or verdict.status])
    yield from _table(rows)
    if len(chosen) < count:
        yield f"{len(chosen)} of {count} layers are shown. --all shows every one."


def _table(rows: list[list[str]]) -> Iterator[str]:
    return (line.plain for line in columns(rows))


def _place(step: Step) -> str:
    place = f"{step.origin.file}:{step.origin.line}" if step.origin.file else ""
    return place.removeprefix(f"{Path.cwd()}{os.sep}")


def _step(step: Step) -> dict[str, Any]:
    return {"op": step.op, "node": step.name, **step.origin._asdict()}


def _figures(verdict: VectorResult) -> dict[str, Any]:
    """Through the record's own JSON, which spells infinity as a string."""
    figures: dict[str, Any] = json.loads(verdict.model_dump_json(include=_FIGURES))
    return figures
