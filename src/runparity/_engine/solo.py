"""Evaluating one cell, compiled alone."""

from runparity._engine.attempt import Attempt, Failure
from runparity._engine.cells import (
    SPOILING_KINDS,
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
from runparity._api.records import Cell
from runparity._api.runner import read_facts

_NOT_TAKEN = ("unsupported", "error")
_NOT_WRONG = ("pass", "inconclusive")


def evaluate_alone(subject: Subject, column: Column, rules: Rules, attempt: Attempt) -> Outcome:
    """A toolchain is blamed for not taking a program only if it takes neither mode of export."""
    first = _evaluate(subject, column, rules, attempt)
    if first.cell.status not in _NOT_TAKEN or (strict := subject.strict) is None:
        return first
    if isinstance(strict, Invalid):
        return _noting(first, "there is no strict export to try", f"{strict}\n{strict.details}")
    if fault := _unfaithfulness(strict, column, rules):
        return _noting(first, "a strict export was not tried, as it differs from the module", fault)
    attempt.notes = []
    attempt.restart_clock()
    attempt.log.write("\n[runparity] Trying a strict export.\n")
    second = _evaluate(strict, column, rules, attempt)
    if second.cell.failed and second.cell.status != "mismatch":
        first.log = second.log
        return _noting(first, f"a strict export {_ending(second.cell)}")
    second.cell.notes.insert(0, f"exported with strict=True: the default {_ending(first.cell)}")
    return second


def _evaluate(subject: Subject, column: Column, rules: Rules, attempt: Attempt) -> Outcome:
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
    if any(vector.kind in SPOILING_KINDS for vector in cell.vectors):
        column.distrust_executor()
    cell.notes += attempt.notes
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
        if own.status in _NOT_WRONG:
            return
        raise Invalid(
            "invalid",
            f"case {cell.case} ({subject.row.place}): the exported program differs from the "
            f"module on vector {vector.name!r}, in PyTorch itself: {own.message}. Export sees "
            "only tensors: keep state in buffers.",
            "export",
        )


def _unfaithfulness(strict: Subject, column: Column, rules: Rules) -> str | None:
    declared = column.description.declarations
    for vector in strict.vectors:
        try:
            # Not an override, which may stand for a check that only the default export has had.
            outputs = Subject.run_exported(strict, vector)
        except Invalid as invalid:
            return invalid.message
        expected = strict.expected(vector, declared)
        own = judge(vector.name, vector.category, expected, outputs, rules, declared)
        if own.status not in _NOT_WRONG:
            return f"vector {vector.name!r}: {own.message}"
    return None


def _noting(outcome: Outcome, note: str, details: str = "") -> Outcome:
    outcome.cell.notes.append(note)
    outcome.log += f"\n[runparity] {note}: {details}\n" if details else ""
    return outcome


def _ending(cell: Cell) -> str:
    reason = cell.message.partition("\n")[0][:300]
    return f"ended as {cell.status}: {reason}"
