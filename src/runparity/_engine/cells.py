"""Turning what a runner did into a cell."""

from __future__ import annotations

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
from runparity._workers.attempt import Failure
from runparity._workers.column import Column, Response
from runparity._engine.job import Job
from runparity._judge.oracle import References

if TYPE_CHECKING:
    from runparity._cases.flatten import FlatVector
    from runparity._engine.subject import Subject
    from runparity._graph.graph import Graph
    from runparity._graph.parts import Part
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
    # Whether a fault could hide below the noise of the whole.
    is_coarse: bool = False
    # The vectors on which PyTorch's answer is not the only right one.
    unsure: set[str] = field(default_factory=set)
    # The layer that made the cell fail, if the whole did not.
    faulty_layer: Graph | None = None
    # Those that are wrong on PyTorch's own inputs.
    wrong_layers: list[tuple[Part, VectorResult]] = field(default_factory=list)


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
    from runparity._models.hypotheses import is_testable, kernels_of

    worst = worst_of(vectors)
    cell.vectors = vectors
    cell.status, cell.kind, cell.stage = worst.status, worst.kind, worst.stage
    cell.message = "" if worst.status == "pass" else worst.message
    _sign(cell, subject, failures.get(worst.name))
    if cell.status == "mismatch" and is_testable(subject):
        cell.kernels = subject.keep("kernels", lambda: kernels_of(subject))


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
    from runparity._models.hypotheses import fitting_hypothesis, is_testable
    from runparity._judge.overwrites import add_overwrites
    from runparity._judge.compare import judge

    failure = response.failure
    if failure and not response.outputs:
        return failed_vector(vector, failure, step=0)
    expected = subject.expected(vector, declared)
    result = judge(vector.name, vector.category, expected, response.outputs, rules, declared)
    result.step = result.step if len(vector.calls) > 1 else None
    if result.kind not in (None, "structure"):
        result.non_finite_errors = sum(
            int((reference.eager.isfinite() != actual.isfinite()).sum())
            for call in zip(expected, response.outputs, strict=False)
            for reference, actual in zip(*call, strict=True)
        )
    if result.status == "mismatch" and is_testable(subject):
        eager = [reference.eager for reference in expected[0]]
        result.hypothesis = fitting_hypothesis(subject, vector, eager, response.outputs[0])
    if response.overwrites:
        # PyTorch itself changes some inputs unannounced, such as batch_norm's running statistics.
        excused = subject.inputs_changed_by_pytorch(vector)
        # They leave the response too: a certificate's verifier runs no program, and could not tell.
        response.overwrites = [each for each in response.overwrites if each.input not in excused]
    if response.overwrites:
        add_overwrites(result, response.overwrites, len(vector.calls))
    # State of the wrong shape makes the next call raise; the first bad step is the cause.
    if failure and not (result.kind == "structure" and failure.status == "error"):
        failed = failed_vector(
            vector, failure, step=min(len(response.outputs), len(vector.calls) - 1)
        )
        if result.status != "pass":
            failed.notes.append(f"before that: {result.message}")
        return failed
    if result.kind != "structure":
        _add_accuracy(result, subject, vector, expected, response)
    return result


def _add_accuracy(
    result: VectorResult,
    subject: Subject,
    vector: FlatVector,
    expected: References,
    response: Response,
) -> None:
    from runparity._judge.accuracy import accuracy, as_narrowed, comparison_with_float

    references = [reference for call in expected for reference in call]
    eager = [reference.eager for reference in references]
    actual = [output for call in response.outputs for output in call]
    if (floats := subject.floats(vector)) is not None:
        result.accuracy = accuracy([t for call in floats for t in call], eager, actual)
        result.quantisation_snr_db = result.accuracy.quantising_db
    elif narrowed := as_narrowed(references):
        result.accuracy = accuracy(eager, narrowed, actual)
    if result.accuracy and result.status == "mismatch":
        result.notes += comparison_with_float(result.accuracy)


def failed_vector(vector: FlatVector, failure: Failure, step: int | None = None) -> VectorResult:
    return VectorResult(
        name=vector.name,
        category=vector.category,
        status=failure.status,
        stage=failure.stage,
        message=failure.message,
        step=step if len(vector.calls) > 1 and failure.stage == "run" else None,
    )
