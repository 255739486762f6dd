"""Decides which of a large model's many samples are judged in full."""

from __future__ import annotations

from collections.abc import Sequence

from runparity._api.records import VectorResult
from runparity._cases.flatten import FlatVector
from runparity._workers.column import Column, Response
from runparity._engine.subject import Outputs, Subject
from runparity._engine.task import has_task
from runparity._judge.screen import Screen

_MANY_SAMPLES = 32
_LARGE_MODEL_BYTES = 2**22


class Screening:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._screen = subject, Screen()

    @classmethod
    def of(cls, subject: Subject, column: Column) -> Screening | None:
        is_costly = len(subject.headings) > _MANY_SAMPLES and subject.size > _LARGE_MODEL_BYTES
        is_wanted = is_costly and has_task(subject) and not column.environment.limits["layers"]
        return cls(subject) if is_wanted and subject.job.oracle.asks_pytorch else None

    def spare(self, vector: FlatVector, response: Response) -> tuple[VectorResult, Outputs] | None:
        """The verdict and PyTorch's outputs, unless the sample needs the error model."""
        if not _is_plain(response) or len(vector.calls) > 1:
            return None
        eager = self._subject.run_eager(vector)
        result = self._screen.verdict(vector.name, vector.category, eager[0], response.outputs[0])
        return (result, eager) if result else None

    def learn(self, eager: Outputs, response: Response, result: VectorResult) -> None:
        if _is_plain(response):
            self._screen.learn(eager[0], response.outputs[0], result)


def screening_notes(results: Sequence[VectorResult]) -> list[str]:
    spared = [result.status for result in results if result.screened]
    facts = [f"{len(results) - len(spared):,} of {len(results):,} samples were judged in full"]
    if passed := spared.count("pass"):
        facts.append(f"{passed:,} pass as they are no further from PyTorch than those that passed")
    if skipped := spared.count("skipped"):
        facts.append(f"{skipped:,} were only measured, as others have failed")
    return ["; ".join(facts)] * bool(spared)


def _is_plain(response: Response) -> bool:
    return len(response.outputs) == 1 and not (response.failure or response.overwrites)
