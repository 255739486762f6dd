"""From a runner's responses to the verdicts on the whole program."""

from runparity._api.records import VectorResult
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Answer, Bench
from runparity._engine.blame import Invalid
from runparity._engine.outcome import Addition
from runparity._judge.expected import References
from runparity._judge.overwrites import add_overwrites
from runparity._workers.attempt import Failure
from runparity._workers.executor import Response


class Evaluator:
    """Judges each vector by itself. An oracle or a job may bring a subclass."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.subject = bench, bench.subject
        self.results: list[VectorResult] = []
        # Of the vectors that gave no outputs, by name.
        self.failures: dict[str, Failure] = {}
        # Those that are kept for the outcome.
        self.responses: list[Response] = []
        self.references: list[References] = []
        self._is_export_checked = False

    def prepare(self) -> None:
        """PyTorch goes before the compile, so that a bad case blames no runtime."""
        for vector in filter(self.wants, self.subject.vectors):
            self.subject.expected(vector, self.bench.declared)

    def wants(self, vector: FlatVector) -> bool:
        return True

    def add(self, vector: FlatVector, response: Response) -> Answer | None:
        """Return what the analyses are to see, if anything."""
        result, expected = self.verdict(vector, response)
        if result.status == "mismatch":
            self.check_export(vector)
        self.results.append(result)
        if response.failure:
            self.failures[vector.name] = response.failure
        if not self.subject.is_streamed:
            self.responses.append(response)
            self.references.append(expected)
        eager = [[reference.eager for reference in call] for call in expected]
        return Answer(vector, response, result, eager, expected)

    def verdict(self, vector: FlatVector, response: Response) -> tuple[VectorResult, References]:
        result, expected = self.bench.verdict(vector, response.outputs)
        return self.completed(result, vector, response, expected), expected

    def finish(self) -> Addition | None:
        """After the last vector: complete `results`, and return its own addition to the cell."""
        return None

    def check_export(self, vector: FlatVector) -> None:
        """A runtime is not to blame for what export lost, such as state in a Python attribute."""
        was_checked, self._is_export_checked = self._is_export_checked, True
        is_used = not self.bench.column.description.needs_module
        if is_used and not was_checked and (fault := export_fault(self.bench, vector)):
            raise Invalid(
                "invalid",
                f"{self.subject.job.title}: the exported program differs from the module on "
                f"{fault}. Export sees only tensors: keep state in buffers.",
                "export",
            )

    def completed(
        self, result: VectorResult, vector: FlatVector, response: Response, expected: References
    ) -> VectorResult:
        """With what the response holds besides outputs."""
        failure, calls = response.failure, len(vector.calls)
        if failure and not response.outputs:
            return failed_vector(vector, failure, step=0)
        result.step = result.step if calls > 1 else None
        if result.kind not in (None, "structure"):
            result.non_finite_errors = sum(
                int((reference.eager.isfinite() != actual.isfinite()).sum())
                for call in zip(expected, response.outputs, strict=False)
                for reference, actual in zip(*call, strict=True)
            )
        if response.overwrites:
            # PyTorch itself changes some inputs unannounced, such as batch_norm's statistics.
            excused = self.subject.inputs_changed_by_pytorch(vector)
            # They leave the response too: a certificate's verifier runs no program.
            response.overwrites = [o for o in response.overwrites if o.input not in excused]
        if response.overwrites:
            add_overwrites(result, response.overwrites, calls)
        # State of the wrong shape makes the next call raise; the first bad step is the cause.
        if failure and not (result.kind == "structure" and failure.status == "error"):
            failed = failed_vector(vector, failure, step=min(len(response.outputs), calls - 1))
            if result.status != "pass":
                failed.notes.append(f"before that: {result.message}")
            return failed
        return result


def export_fault(bench: Bench, vector: FlatVector) -> str | None:
    """How the exported graph, run in PyTorch, differs from the module."""
    own, _ = bench.verdict(vector, bench.subject.run_exported(vector))
    is_wrong = own.status == "mismatch"
    return f"vector {vector.name!r}, in PyTorch itself: {own.message}" if is_wrong else None


def failed_vector(vector: FlatVector, failure: Failure, step: int | None = None) -> VectorResult:
    return VectorResult(
        name=vector.name,
        category=vector.category,
        status=failure.status,
        stage=failure.stage,
        message=failure.message,
        step=step if len(vector.calls) > 1 and failure.stage == "run" else None,
    )
