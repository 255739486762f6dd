"""A profile's stored references, as the engine takes them. This machine's PyTorch has no say."""

from collections.abc import Callable, Mapping

from runparity._api.cases import Case
from runparity._api.records import Declarations
from runparity._api.sweeps import Sweep
from runparity._cases.flatten import Call, FlatVector
from runparity._engine.analysis import Answer
from runparity._engine.evaluator import Evaluator
from runparity._engine.oracle import Oracle, Outputs, Question
from runparity._judge.expected import References
from runparity._sweeps.evaluator import Sweeper
from runparity._workers.executor import Response


class _Evaluator(Evaluator):
    def check_export(self, vector: FlatVector) -> None:
        """Freezing the profile has done that."""


class _Sweeper(_Evaluator, Sweeper):
    def add(self, vector: FlatVector, response: Response) -> Answer | None:
        """The responses are the certificate's evidence. Its sweeps are short."""
        self.responses.append(response)
        return super().add(vector, response)


class Frozen(Oracle):
    """By vector. What a runner declares changes none of them."""

    def __init__(self, references: Mapping[str, References], case: Case) -> None:
        super().__init__()
        self._references = references
        self.width = case.vectors.width if isinstance(case.vectors, Sweep) else 0
        self.evaluator = _Sweeper if self.width else _Evaluator

    def lead(self, calls: list[Call], run_eager: Callable[[], Outputs]) -> list[Call]:
        return calls

    def expect(self, question: Question, declared: Declarations) -> References:
        return self._references[question.vector.name]
