"""Evaluating one cell, compiled alone."""

from collections.abc import Sequence
from pathlib import Path

from runparity._api.records import Cell, VectorResult, worst_of
from runparity._api.runner import read_facts
from runparity._api.vocabulary import Status
from runparity._base.files import sha256_of
from runparity._base.tensors import digest_of
from runparity._cases.flatten import FlatVector
from runparity._engine.attempt import Attempt, Failure
from runparity._engine.blame import Invalid
from runparity._engine.cells import (
    SPOILING_KINDS,
    Outcome,
    conclude,
    fail,
    judge_vector,
    new_cell,
    record_operators,
)
from runparity._engine.column import Build, CachedRefusal, Column, Response
from runparity._engine.drift import drift_of
from runparity._engine.fitting import excuse_runtime, input_order
from runparity._engine.generation import generation_of
from runparity._engine.guard import tell_progress
from runparity._engine.screening import Screening, screening_notes
from runparity._engine.subject import Outputs, Subject
from runparity._engine.sweeping import Sweeper
from runparity._engine.task import TaskMeters, has_task
from runparity._judge.compare import judge
from runparity._judge.oracle import is_coarse
from runparity._judge.policy import Rules

_RELOADING = (
    "loading the program from a .pt2 file is the cause: it passes when it is exported again. Give "
    "the toolchain a fresh export"
)
_NOT_TAKEN = ("unsupported", "error")
# With the failures of the vectors that gave no outputs, by name.
_Results = tuple[list[VectorResult], dict[str, Failure]]


def evaluate_alone(subject: Subject, column: Column, rules: Rules, attempt: Attempt) -> Outcome:
    """A toolchain is blamed for not taking a program only if it takes neither mode of export."""
    first = _Evaluation(subject, column, rules, attempt).run()
    if column.spec.artifact:
        return first
    if first.cell.failed and first.cell.status != "invalid" and (fresh := subject.afresh):
        second = _Evaluation(fresh, column, rules, Attempt(attempt.seconds, attempt.stop_at)).run()
        if second.cell.status == "pass":
            first.cell.message += f"\n{_RELOADING}"
            return first
    if first.cell.status not in _NOT_TAKEN or (strict := subject.strict) is None:
        return first
    if isinstance(strict, Invalid):
        return _noting(first, "there is no strict export to try", f"{strict}\n{strict.details}")
    again = _Evaluation(strict, column, rules, attempt)
    if fault := again.unfaithfulness():
        return _noting(first, "a strict export was not tried, as it differs from the module", fault)
    attempt.notes = []
    attempt.restart_clock()
    attempt.log.write("\n[runparity] Trying a strict export.\n")
    second = again.run()
    if second.cell.failed and second.cell.status != "mismatch":
        first.log = second.log
        return _noting(first, f"a strict export {_ending(second.cell)}")
    second.cell.notes.insert(0, f"exported with strict=True: the default {_ending(first.cell)}")
    return second


class _Evaluation:
    def __init__(self, subject: Subject, column: Column, rules: Rules, attempt: Attempt) -> None:
        self._subject, self._column, self._rules, self._attempt = subject, column, rules, attempt
        self._declared = column.environment.declarations
        self._outcome = Outcome(new_cell(subject.job, column, subject), column.environment)
        self._is_export_checked = not subject.job.oracle.asks_pytorch
        self._screening = Screening.of(subject, column)

    def run(self) -> Outcome:
        subject, attempt, cell = self._subject, self._attempt, self._outcome.cell
        cell.overrides = list(self._rules.overrides)
        try:
            # PyTorch goes first, so that a bad case blames no runtime.
            self._refer(subject.vectors[:1] if self._screening else subject.vectors)
            found = self._column.description.artifact
            order = input_order(found, subject) if found else ()
            with self._column.compiled(subject.parcel, attempt, subject.job.recipes) as artifact:
                artifact.order = order
                self._execute(artifact)
        except Failure as failure:
            fail(cell, failure, subject)
            cell.recipe = failure.recipe or cell.recipe
            cell.cached = cell.cached or isinstance(failure, CachedRefusal)
            attempt.log.write(failure.details)
        if attempt.unconfirmed_death and cell.status not in ("crash", "timeout"):
            attempt.notes.append("a worker that had served other cells died; a fresh one did not")
        if any(vector.kind in SPOILING_KINDS for vector in cell.vectors):
            self._column.distrust_executor()
        cell.notes += attempt.notes
        self._outcome.log, self._outcome.worker_died = str(attempt.log), attempt.unconfirmed_death
        return self._outcome

    def unfaithfulness(self) -> str | None:
        try:
            vectors = (vector for group in self._subject.groups() for vector in group)
            return next(filter(None, map(self._export_fault, vectors)), None)
        except Invalid as invalid:
            return invalid.message

    def _execute(self, artifact: Build) -> None:
        subject, attempt, outcome = self._subject, self._attempt, self._outcome
        outcome.cell.recipe, outcome.cell.cached = artifact.recipe, artifact.cached
        outcome.cell.retried = artifact.recipe in self._column.description.recipes[1:]
        meters = TaskMeters(subject) if has_task(subject) and not subject.sweep else None
        with attempt.off_the_clock():
            outcome.artifact = _digests(artifact.folder)
            found = self._sweep(artifact) if subject.sweep else self._vectors(artifact, meters)
        results, failures = found
        notes, operators = read_facts(artifact.folder)
        attempt.notes += [*notes, *screening_notes(results)]
        record_operators(outcome.cell, operators)
        conclude(outcome.cell, results, subject, failures)
        if meters and any(result.stage == "compare" for result in results):
            meters.record(outcome.cell)

    def _vectors(self, artifact: Build, meters: TaskMeters | None) -> _Results:
        subject, outcome = self._subject, self._outcome
        results: list[VectorResult] = []
        failures: dict[str, Failure] = {}
        for vectors in subject.groups():
            self._refer([] if self._screening else vectors)
            responses = self._respond(artifact, vectors)
            for vector, response in zip(vectors, responses, strict=True):
                result, eager = self._judge(vector, response, artifact)
                results.append(result)
                if meters:
                    meters.add(vector, eager, response)
                    tell_progress(len(results), len(subject.headings))
                failures |= {vector.name: response.failure} if response.failure else {}
            if not (subject.is_streamed or self._screening):
                outcome.responses = responses
                outcome.references = [subject.expected(v, self._declared) for v in vectors]
        return results, failures

    def _sweep(self, artifact: Build) -> _Results:
        subject, outcome = self._subject, self._outcome
        assert subject.sweep is not None
        artifact.width = subject.sweep.width
        sweeper = Sweeper(subject, self._rules, self._declared)
        for (vector,) in subject.groups():
            if vector.name not in sweeper.failures:
                (response,) = self._respond(artifact, [vector])
                sweeper.add(vector, response)
                # For a certificate's evidence. Its sweeps are short.
                outcome.responses += [response] * (not subject.job.oracle.asks_pytorch)
        results, outcome.cell.sweep = sweeper.verdicts(), sweeper.figures()
        self._check_export(subject.example, worst_of(results))
        return results, sweeper.failures

    def _respond(self, artifact: Build, vectors: Sequence[FlatVector]) -> list[Response]:
        with self._attempt.on_the_clock():
            responses = self._column.execute(artifact, [v.calls for v in vectors], self._attempt)
        for response in responses:
            outputs = (output for call in response.outputs for output in call)
            self._outcome.bits = digest_of([self._outcome.bits, *outputs])
        return responses

    def _judge(
        self, vector: FlatVector, response: Response, artifact: Build
    ) -> tuple[VectorResult, Outputs]:
        """The verdict, and PyTorch's outputs."""
        subject = self._subject
        if self._screening and (spared := self._screening.spare(vector, response)):
            return spared
        expected = subject.expected(vector, self._declared)
        eager = [[reference.eager for reference in call] for call in expected]
        result = judge_vector(subject, vector, response, self._rules, self._declared)
        if found := self._column.description.artifact:
            excuse_runtime(result, found, subject, self._column.environment.hardware)
        self._check_export(vector, result)
        self._look_further(vector, result, response, artifact)
        if self._screening:
            self._screening.learn(eager, response, result)
        return result, eager

    def _look_further(
        self, vector: FlatVector, result: VectorResult, led: Response, artifact: Build
    ) -> None:
        outcome, expected = self._outcome, self._subject.expected(vector, self._declared)
        outcome.is_coarse |= is_coarse(expected)
        if any(reference.unsure is not None for call in expected for reference in call):
            outcome.unsure.add(vector.name)
        calls = self._subject.free_calls.get(vector.name)
        has_values = result.stage == "compare" and result.kind != "structure"
        decode = self._subject.case.decode if has_values and result.status != "invalid" else None
        free = led
        if calls and (decode or result.status in ("pass", "inconclusive")):
            # Its own clock, since it gives no verdict.
            attempt = Attempt(self._attempt.seconds, self._attempt.stop_at)
            (free,) = self._column.execute(artifact, [calls], attempt)
            result.drift = drift_of(expected, free)
            result.notes += [] if decode else [str(result.drift)]

        def status_of_call(call: int) -> Status:
            sides = [expected[call]], [led.outputs[call]]
            return judge(vector.name, vector.category, *sides, self._rules, self._declared).status

        if decode:
            outputs = led.outputs, free.outputs
            result.generation = generation_of(decode, expected, *outputs, status_of_call)

    def _refer(self, vectors: Sequence[FlatVector]) -> None:
        with self._attempt.off_the_clock():
            for vector in vectors:
                self._subject.expected(vector, self._declared)

    def _check_export(self, vector: FlatVector, result: VectorResult) -> None:
        """A runtime is not to blame for what export lost, such as state in a Python attribute."""
        if result.status != "mismatch" or self._is_export_checked:
            return
        self._is_export_checked = True
        if fault := self._export_fault(vector):
            raise Invalid(
                "invalid",
                f"{self._subject.job.title}: the exported program differs from the module on "
                f"{fault}. Export sees only tensors: keep state in buffers.",
                "export",
            )

    def _export_fault(self, vector: FlatVector) -> str | None:
        subject, declared = self._subject, self._declared
        expected, outputs = subject.expected(vector, declared), subject.run_exported(vector)
        own = judge(vector.name, vector.category, expected, outputs, self._rules, declared)
        is_wrong = own.status == "mismatch"
        return f"vector {vector.name!r}, in PyTorch itself: {own.message}" if is_wrong else None


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): sha256_of(path) for path in files}


def _noting(outcome: Outcome, note: str, details: str = "") -> Outcome:
    outcome.cell.notes.append(note)
    outcome.log += f"\n[runparity] {note}: {details}\n" if details else ""
    return outcome


def _ending(cell: Cell) -> str:
    reason = cell.message.partition("\n")[0][:300]
    return f"ended as {cell.status}: {reason}"
