"""Decides which of a large model's many samples are judged in full."""

from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Answer, Bench
from runparity._engine.evaluator import Evaluator
from runparity._engine.oracle import Oracle
from runparity._engine.outcome import Addition
from runparity._judge.expected import References
from runparity._judge.screen import Screen
from runparity._workers.executor import Response

_MANY_SAMPLES = 32
_LARGE_MODEL_BYTES = 2**22


def _evaluator(bench: Bench) -> Evaluator:
    subject = bench.subject
    is_costly = len(subject.headings) > _MANY_SAMPLES and subject.size > _LARGE_MODEL_BYTES
    return _Screening(bench) if is_costly else Evaluator(bench)


class Screened(Oracle):
    evaluator = staticmethod(_evaluator)


class _Screening(Evaluator):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._screen = Screen()

    def prepare(self) -> None:
        for vector in self.subject.vectors[:1]:
            self.subject.expected(vector, self.bench.declared)

    def add(self, vector: FlatVector, response: Response) -> Answer | None:
        is_plain = len(response.outputs) == 1 and not (response.failure or response.overwrites)
        if is_plain and len(vector.calls) == 1:
            eager = self.subject.run_eager(vector)
            sides = eager[0], response.outputs[0]
            if result := self._screen.verdict(vector.name, vector.category, *sides):
                self.results.append(result)
                return Answer(vector, response, result, eager, [])
        answer = super().add(vector, response)
        if answer and is_plain:
            self._screen.learn(answer.eager[0], response.outputs[0], answer.verdict)
        return answer

    def keep(self, response: Response, expected: References) -> None:
        """Too many."""

    def finish(self) -> Addition | None:
        spared, count = [r.status for r in self.results if r.screened], len(self.results)
        facts = [f"{count - len(spared):,} of {count:,} samples were judged in full"]
        if passed := spared.count("pass"):
            facts.append(
                f"{passed:,} pass as they are no further from PyTorch than those that passed"
            )
        if skipped := spared.count("skipped"):
            facts.append(f"{skipped:,} were only measured, as others have failed")
        return Addition(notes=["; ".join(facts)]) if spared else None
