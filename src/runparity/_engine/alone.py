"""Evaluating a cell with an artifact of its own."""

import contextlib
from dataclasses import replace
from pathlib import Path

from runparity._api.records import Cell
from runparity._api.runner import read_facts
from runparity._base.checksums import sha256_of
from runparity._base.text import first_line
from runparity._engine.analysis import Bench
from runparity._engine.blame import Invalid
from runparity._engine.cells import fail
from runparity._engine.evaluation import Evaluation
from runparity._engine.evaluator import export_fault
from runparity._engine.outcome import Outcome
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.compiler import Build, CachedRefusal

_NOT_TAKEN = ("unsupported", "error")
_RELOADING = (
    "loading the program from a .pt2 file is the cause: it passes when it is exported again. Give "
    "the toolchain a fresh export"
)


def evaluate_alone(bench: Bench, attempt: Attempt) -> Outcome:
    first = _run(bench, attempt)
    cell = first.outcome.cell
    is_exported = not (bench.column.spec.artifact or bench.column.description.needs_module)
    if not (is_exported and cell.failed) or cell.status == "invalid":
        return first.analyse()
    if fresh := bench.subject.afresh:
        second = _run(replace(bench, subject=fresh), bench.new_attempt())
        if second.outcome.cell.status == "pass":
            cell.message += f"\n{_RELOADING}"
            return first.analyse()
    return (_strictly(first, attempt) if cell.status in _NOT_TAKEN else first).analyse()


def _strictly(first: Evaluation, attempt: Attempt) -> Evaluation:
    """A toolchain is blamed for not taking a program only if it takes neither mode of export."""
    if (strict := first.bench.subject.strict) is None:
        return first
    if isinstance(strict, Invalid):
        return _noting(first, "there is no strict export to try", f"{strict}\n{strict.details}")
    bench = replace(first.bench, subject=strict)
    if fault := _unfaithfulness(bench):
        return _noting(first, "a strict export was not tried, as it differs from the module", fault)
    attempt.notes = []
    attempt.restart_clock()
    attempt.log.write("\n[runparity] Trying a strict export.\n")
    second = _run(bench, attempt)
    default, cell = first.outcome.cell, second.outcome.cell
    if cell.failed and cell.status != "mismatch":
        first.outcome.log = second.outcome.log
        return _noting(first, f"a strict export {_ending(cell)}")
    cell.notes.insert(0, f"exported with strict=True: the default {_ending(default)}")
    return second


def _run(bench: Bench, attempt: Attempt) -> Evaluation:
    subject, column, evaluation = bench.subject, bench.column, Evaluation(bench)
    outcome, cell = evaluation.outcome, evaluation.outcome.cell
    try:
        with attempt.off_the_clock():
            evaluation.evaluator.prepare()
        with column.compiled(subject.compile_input, attempt, subject.job.recipes) as build:
            build.width = subject.oracle.width
            cell.recipe, cell.cached = build.recipe, build.cached
            cell.retried = build.recipe in column.description.recipes[1:]
            with attempt.off_the_clock():
                # A user's own file has its digest in the environment.
                outcome.artifact = {} if column.spec.artifact else _digests(build.folder)
                _execute(evaluation, build, attempt)
    except Failure as failure:
        fail(cell, failure, subject)
        cell.recipe = failure.recipe or cell.recipe
        cell.cached = cell.cached or isinstance(failure, CachedRefusal)
        attempt.log.write(failure.details)
    if attempt.unconfirmed_death and cell.status not in ("crash", "timeout"):
        attempt.note("a worker that had served other cells died; a fresh one did not")
    cell.notes += attempt.notes
    outcome.log, outcome.worker_died = str(attempt.log), attempt.unconfirmed_death
    return evaluation


def _execute(evaluation: Evaluation, build: Build, attempt: Attempt) -> None:
    bench = evaluation.bench
    shares = bench.subject.shares_instance and not bench.wiring.is_stateful
    with bench.column.executor.sharing(build, attempt) if shares else contextlib.nullcontext():
        for group in bench.subject.groups():
            vectors = list(filter(evaluation.evaluator.wants, group))
            with attempt.on_the_clock():
                responses = bench.execute(build, [vector.calls for vector in vectors], attempt)
            for vector, response in zip(vectors, responses, strict=True):
                evaluation.add(vector, response, build)
    notes, operators = read_facts(build.folder)
    attempt.note(*notes)
    evaluation.finish(operators)


def _unfaithfulness(bench: Bench) -> str | None:
    try:
        vectors = (vector for group in bench.subject.groups() for vector in group)
        return next(filter(None, (export_fault(bench, vector) for vector in vectors)), None)
    except Invalid as invalid:
        return invalid.message


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): sha256_of(path) for path in files}


def _noting(evaluation: Evaluation, note: str, details: str = "") -> Evaluation:
    evaluation.outcome.cell.notes.append(note)
    evaluation.outcome.log += f"\n[runparity] {note}: {details}\n" if details else ""
    return evaluation


def _ending(cell: Cell) -> str:
    return f"ended as {cell.status}: {first_line(cell.message)}"
