"""Turning what a runner did into a cell."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runparity._api.records import (
    Cell,
    Declarations,
    Delegation,
    Environment,
    VectorResult,
    worst_of,
)
from runparity._api.runner import LoweredOp
from runparity._api.signature import Signature
from runparity._engine.attempt import Failure
from runparity._engine.column import Column, Response
from runparity._engine.job import Job
from runparity._judge.oracle import References

if TYPE_CHECKING:
    from runparity._cases.flatten import FlatVector
    from runparity._engine.subject import Outputs, Subject
    from runparity._judge.policy import Rules

# These may come of a stray write, which must not reach the next cell.
SPOILING_KINDS = ("values", "overwritten-input")


@dataclass
class Outcome:
    """All that evaluating a cell showed."""

    cell: Cell
    environment: Environment
    log: str = ""
    # For each of the cell's vectors, if any ran. A stream's are not kept.
    responses: list[Response] = field(default_factory=list)
    references: list[References] = field(default_factory=list)
    # A digest of all the outputs, and the SHA-256 of each file of the artifact.
    bits: str = ""
    artifact: dict[str, str] = field(default_factory=dict)
    # Whether a worker died, and was replaced to confirm that.
    worker_died: bool = False
    # The cells of all the repeats, of which `cell` is the worst.
    repeats: list[Cell] = field(default_factory=list)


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
        inputs_digest=subject.inputs_digest if subject else "",
        case_digest=subject.case_digest if subject else "",
        strict_export=bool(subject and subject.is_strict),
        notes=list(subject.notes) if subject else [],
    )


def fail(cell: Cell, failure: Failure, subject: Subject | None = None) -> None:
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
    """`failures` are those of the vectors that gave no outputs, by name."""
    worst = worst_of(vectors)
    cell.vectors = vectors
    cell.status, cell.kind, cell.stage = worst.status, worst.kind, worst.stage
    cell.message = "" if worst.status == "pass" else worst.message
    _sign(cell, subject, failures.get(worst.name))


def _sign(cell: Cell, subject: Subject | None, failure: Failure | None) -> None:
    blamed = {}
    if subject and failure and failure.nodes:
        calls = (n for n in subject.exported.graph.nodes if n.op == "call_function")
        targets = {node.name: str(node.target) for node in calls}
        blamed = {name: targets[name] for name in failure.nodes if name in targets}
    cell.signature = Signature.of(cell, cell.ops, blamed) if cell.failed else None


def record_operators(cell: Cell, operators: Sequence[LoweredOp]) -> None:
    cell.lowered_ops = sorted({operator.name for operator in operators})
    cell.placement = dict(Counter(op.device for op in operators if op.device))
    if choices := [op.delegated for op in operators if op.delegated is not None]:
        cell.delegation = Delegation(delegated=sum(choices), total=len(choices))


def judge_vector(
    subject: Subject, vector: FlatVector, response: Response, rules: Rules, declared: Declarations
) -> VectorResult:
    from runparity._engine.overwrites import add_overwrites
    from runparity._judge.compare import judge

    failure = response.failure
    if failure and not response.outputs:
        return _failed(vector, failure, step=0)
    expected = subject.expected(vector, declared)
    result = judge(vector.name, vector.category, expected, response.outputs, rules, declared)
    result.step = result.step if len(vector.calls) > 1 else None
    if result.kind not in (None, "structure"):
        result.non_finite_errors = sum(
            int((reference.eager.isfinite() != actual.isfinite()).sum())
            for call in zip(expected, response.outputs, strict=False)
            for reference, actual in zip(*call, strict=True)
        )
    if response.overwrites:
        # PyTorch itself changes some inputs unannounced, such as batch_norm's running statistics.
        excused = subject.inputs_changed_by_pytorch(vector)
        # They leave the response too: a certificate's verifier runs no program, and could not tell.
        response.overwrites = [each for each in response.overwrites if each.input not in excused]
    if response.overwrites:
        add_overwrites(result, response.overwrites, len(vector.calls))
    # State of the wrong shape makes the next call raise; the first bad step is the cause.
    if failure and not (result.kind == "structure" and failure.status == "error"):
        failed = _failed(vector, failure, step=min(len(response.outputs), len(vector.calls) - 1))
        if result.status != "pass":
            failed.notes.append(f"before that: {result.message}")
        return failed
    if subject.case.unquantised is not None:
        eager = [[output.eager for output in call] for call in expected]
        result.quantisation_snr_db = _snr(
            subject.run_eager(vector, subject.case.unquantised), eager
        )
    return result


def _failed(vector: FlatVector, failure: Failure, step: int | None = None) -> VectorResult:
    return VectorResult(
        name=vector.name,
        category=vector.category,
        status=failure.status,
        stage=failure.stage,
        message=failure.message,
        step=step if len(vector.calls) > 1 and failure.stage == "run" else None,
    )


def _snr(signal: Outputs, noisy: Outputs) -> float | None:
    power = noise = 0.0
    for clean_call, noisy_call in zip(signal, noisy, strict=False):
        for clean, other in zip(clean_call, noisy_call, strict=False):
            if clean.is_floating_point() and clean.shape == other.shape:
                finite = clean.isfinite() & other.isfinite()
                power += clean[finite].double().square().sum().item()
                noise += (clean[finite].double() - other[finite].double()).square().sum().item()
    if not power:
        return None
    return 10 * math.log10(power / noise) if noise else math.inf
