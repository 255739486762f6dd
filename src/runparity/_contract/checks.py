"""Tests an adapter against the runner contract."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from runparity._api.records import Cell
from runparity._cases.suites import Row, find_rows
from runparity._engine.engine import Engine
from runparity._jobs import job_for
from runparity._runs.baselines.baseline import Baseline, Scope, read_baselines
from runparity._workers.specs import RunnerSpec

_SUITE = "contract"

Verdict = Literal["ok", "FAILED", "declined", "known failure", "not executed", "inconclusive"]


class Check(NamedTuple):
    name: str
    verdict: Verdict
    message: str = ""
    advice: str = ""


def check_runner(engine: Engine, spec: RunnerSpec) -> Iterator[Check]:
    """A known failure is the runtime's own, as a baseline records."""
    column = engine.column(spec)
    baseline = Baseline(read_baselines(None), [Scope(_SUITE, spec.name, _SUITE, spec.adapter)])
    rows, _ = find_rows([_SUITE])
    packable = []
    for row in rows:
        cell = engine.evaluate(job := job_for(row), spec).cell
        baseline.mark(cell, column.environment.hardware, every_vector_ran=True)
        verdict = _verdict(cell, row)
        advice = _advice(cell, row) if verdict == "FAILED" else ""
        name = row.id.partition("/")[2].removesuffix("-native")
        yield Check(name, verdict, cell.message.partition("\n")[0], advice)
        packable += [job] if verdict == "ok" and row.definition.tags and not cell.retried else []
    if column.description.packs and len(packable) > 2:
        if engine.evaluate_packed(packable, spec):
            yield Check("packing", "ok")
        else:
            advice = "Map each LoweredOp to its outputs, or set `packs = False`."
            yield Check("packing", "FAILED", "cases that pass alone do not pass together", advice)


def _verdict(cell: Cell, row: Row) -> Verdict:
    if cell.status == "pass":
        return "ok"
    if cell.status == "compiled":
        return "not executed"
    if cell.status == "inconclusive":
        return "inconclusive"
    if cell.baseline == "known":
        return "known failure"
    is_refusal = cell.status in ("unsupported", "error")
    return "declined" if is_refusal and "required" not in row.definition.tags else "FAILED"


def _advice(cell: Cell, row: Row) -> str:
    if cell.stage == "load":
        return "`load` runs in another process and gets only the folder, which may have moved."
    return row.definition.function.__doc__ or ""
