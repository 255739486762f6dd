"""Making a cell, and deriving its status."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from runparity._api.records import Cell, Delegation, VectorResult, worst_of
from runparity._api.runner import LoweredOp
from runparity._api.signature import Signature
from runparity._api.vocabulary import FAILURES, Record
from runparity._engine.job import Job
from runparity._engine.outcome import Addition
from runparity._engine.subject import Subject
from runparity._workers.attempt import Failure
from runparity._workers.column import Column

_Stored = TypeVar("_Stored", Cell, VectorResult)


def new_cell(job: Job, column: Column, subject: Subject | None = None) -> Cell:
    return Cell(
        id=f"{job.id}-{column.spec.name}",
        case=job.case,
        dtype=job.dtype,
        runner=column.spec.name,
        environment=column.environment_id,
        status="incomplete",
        source=job.source,
        tags=list(job.tags),
        execution=column.environment.declarations.execution,
        ops=subject.ops if subject else [],
        calls=subject.calls if subject else [],
        inputs_digest=subject.inputs_digest if subject else "",
        case_digest=subject.case_digest if subject else "",
        strict_export=bool(subject and subject.is_strict),
        notes=list(subject.notes) if subject else [],
    )


def fail(cell: Cell, failure: Failure, subject: Subject | None = None) -> None:
    """For a cell that has no outputs to judge."""
    cell.status, cell.kind = failure.status, None
    cell.stage, cell.message = failure.stage, failure.message
    shared = {
        "status": cell.status,
        "stage": cell.stage,
        "message": cell.message.partition("\n")[0],
    }
    cell.vectors = [
        VectorResult.model_validate({"name": heading.name, "category": heading.category, **shared})
        for heading in (subject.headings if subject else ())
    ]
    _sign(cell, subject, failure)


def conclude(
    cell: Cell, vectors: list[VectorResult], subject: Subject, failures: Mapping[str, Failure]
) -> None:
    """A cell is as its worst vector. `failures` are those of the vectors without outputs."""
    worst = worst_of(vectors)
    cell.vectors = vectors
    cell.status, cell.kind, cell.stage = worst.status, worst.kind, worst.stage
    cell.message = "" if worst.status == "pass" else worst.message
    _sign(cell, subject, failures.get(worst.name))


def with_additions(whole: Cell, additions: Sequence[Addition], subject: Subject) -> Cell:
    """The only place where an analysis changes a status.

    A failure stands. Otherwise a ruling may fail a vector, or pass one that was inconclusive.
    """
    cell = whole.model_copy()
    for rulings in (addition.rulings for addition in additions):
        if rulings and cell.status not in FAILURES:
            conclude(cell, [_ruled(v, rulings.get(v.name, v)) for v in cell.vectors], subject, {})
    for addition in additions:
        cell = _with(cell, addition.cell, addition.notes)
        cell.vectors = [
            _with(v, addition.vectors.get(v.name), addition.vector_notes.get(v.name, ()))
            for v in cell.vectors
        ]
    return cell


def record_operators(cell: Cell, operators: Sequence[LoweredOp]) -> None:
    cell.lowered_ops = sorted({operator.name for operator in operators})
    cell.placement = dict(Counter(op.device for op in operators if op.device))
    if choices := [op.delegated for op in operators if op.delegated is not None]:
        cell.delegation = Delegation(delegated=sum(choices), total=len(choices))


def _ruled(whole: VectorResult, ruling: VectorResult) -> VectorResult:
    return ruling if ruling.status == "mismatch" or whole.status == "inconclusive" else whole


def _with(stored: _Stored, part: Record | None, notes: Sequence[str]) -> _Stored:
    if part is None and not notes:
        return stored
    return stored.model_copy(update={**dict(part or {}), "notes": [*stored.notes, *notes]})


def _sign(cell: Cell, subject: Subject | None, failure: Failure | None) -> None:
    blamed = {}
    if subject and failure and failure.nodes:
        calls = (n for n in subject.exported.graph.nodes if n.op == "call_function")
        targets = {node.name: str(node.target) for node in calls}
        blamed = {name: targets[name] for name in failure.nodes if name in targets}
    cell.signature = Signature.of(cell, cell.ops, blamed) if cell.failed else None
