"""How a feature above the engine takes part in a cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from runparity._api.records import Declarations, VectorResult
from runparity._cases.flatten import Call, FlatVector
from runparity._engine.oracle import Outputs
from runparity._engine.outcome import Addition, Outcome
from runparity._engine.subject import Subject
from runparity._engine.wiring import Wiring
from runparity._judge.compare import judge
from runparity._judge.expected import References
from runparity._judge.policy import Rules
from runparity._judge.sampling.references import more_runs
from runparity._workers.attempt import Attempt
from runparity._workers.column import Column
from runparity._workers.compiler import Build
from runparity._workers.executor import Response


@dataclass
class Bench:
    """One subject on one runner. `evaluate` takes a further subject to the same runner."""

    subject: Subject
    column: Column
    rules: Rules
    new_attempt: Callable[[], Attempt]
    evaluate: Callable[[Subject], Outcome]
    wiring: Wiring = field(default_factory=Wiring)

    @property
    def declared(self) -> Declarations:
        return self.column.environment.declarations

    def execute(
        self, build: Build, vectors: Sequence[Sequence[Call]], attempt: Attempt | None = None
    ) -> list[Response]:
        """Each vector's calls, on a fresh instance. By default they have a clock of their own."""
        executor, clock = self.column.executor, attempt or self.new_attempt()
        return self.wiring.responses(vectors, lambda feeds: executor.execute(build, feeds, clock))

    def judge(
        self, vector: FlatVector, expected: References, outputs: Sequence[Sequence[Tensor]]
    ) -> VectorResult:
        return judge(vector.name, vector.category, expected, outputs, self.rules, self.declared)

    def verdict(
        self, vector: FlatVector, outputs: Sequence[Sequence[Tensor]]
    ) -> tuple[VectorResult, References]:
        """With the references that settle it. A doubtful answer of a model needs better ones."""
        expected = self.subject.expected(vector, self.declared)
        while runs := more_runs(expected, result := self.judge(vector, expected, outputs)):
            expected = self.subject.expected(vector, self.declared, runs)
        return result, expected


class Answer(NamedTuple):
    """What the runner made of one vector."""

    vector: FlatVector
    response: Response
    verdict: VectorResult
    eager: Outputs
    expected: References

    @property
    def has_values(self) -> bool:
        """Whether every call gave outputs of the right form."""
        verdict = self.verdict
        is_compared = verdict.stage == "compare" and verdict.status != "invalid"
        return is_compared and verdict.kind != "structure"


class Analysis:
    """Made anew for each evaluation of a cell. By default it does nothing."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.subject = bench, bench.subject

    def allows_pack(self) -> bool:
        return True

    def see(self, answer: Answer, build: Build) -> None:
        """Each vector in turn, while the artifact can still be executed."""

    def conclude(self, outcome: Outcome) -> Addition | None:
        """Also if nothing ran. The outcome has what the analyses before this one added."""
        return None
