"""Evaluating one cell, compiled alone."""

from runparity._engine.attempt import Attempt, Failure
from runparity._engine.cells import (
    Outcome,
    conclude,
    fail,
    judge_vector,
    new_cell,
    record_operators,
)
from runparity._engine.column import CachedRefusal, Column, Execution
from runparity._engine.subject import Invalid, Subject
from runparity._judge.compare import judge
from runparity._judge.policy import Rules
from runparity._records import Cell
from runparity._runner import read_facts


def evaluate_alone(subject: Subject, column: Column, rules: Rules, attempt: Attempt) -> Outcome:
    cell = new_cell(subject.row, column, subject)
    cell.overrides = list(rules.overrides)
    executions: list[Execution] = []
    try:
        # PyTorch goes first, so that a bad case blames no runtime.
        with attempt.off_the_clock():
            for vector in subject.vectors:
                subject.expected(vector, column.description.declarations)
        executions = _execute(subject, column, cell, attempt)
        pairs = zip(subject.vectors, executions, strict=True)
        conclude(cell, [judge_vector(subject, *pair, rules, column) for pair in pairs])
        _check_export(subject, column, cell, rules)
    except Failure as failure:
        fail(cell, failure, subject.vectors)
        cell.recipe = failure.recipe or cell.recipe
        cell.cached = cell.cached or isinstance(failure, CachedRefusal)
        attempt.log.write(failure.details if isinstance(failure, Invalid) else "")
    if attempt.unconfirmed_death and cell.status not in ("crash", "timeout"):
        attempt.notes.append("a worker that had served other cells died; a fresh one did not")
    if any(vector.kind == "values" for vector in cell.vectors):
        column.distrust_executor()
    cell.notes = attempt.notes
    return Outcome(cell, column.environment, str(attempt.log), executions)


def _execute(subject: Subject, column: Column, cell: Cell, attempt: Attempt) -> list[Execution]:
    with column.compiled(subject.program, attempt) as artifact:
        cell.recipe, cell.cached = artifact.recipe, artifact.cached
        cell.retried = artifact.recipe in column.description.recipes[1:]
        executions = column.execute(artifact, [v.calls for v in subject.vectors], attempt)
        notes, operators = read_facts(artifact.folder)
    attempt.notes += notes
    record_operators(cell, operators)
    return executions


def _check_export(subject: Subject, column: Column, cell: Cell, rules: Rules) -> None:
    """A runtime is not to blame for what export lost, such as state in a Python attribute."""
    declared = column.description.declarations
    for vector, result in zip(subject.vectors, cell.vectors, strict=True):
        if result.status != "mismatch":
            continue
        expected, outputs = subject.expected(vector, declared), subject.run_exported(vector)
        own = judge(vector.name, vector.category, expected, outputs, rules, declared)
        if own.status in ("pass", "inconclusive"):
            return
        raise Invalid(
            "invalid",
            f"case {cell.case} ({subject.row.place}): the exported program differs from the "
            f"module on vector {vector.name!r}, in PyTorch itself: {own.message}. Export sees "
            "only tensors: keep state in buffers.",
            "export",
        )
