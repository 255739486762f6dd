"""How near a quantised or narrowed model, and its runtime, come to the float model."""

from runparity._api.parts import AccuracyPart
from runparity._api.vocabulary import WRONG_VALUES
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._judge.accuracy import accuracy, as_narrowed, comparison_with_float
from runparity._models.unquantised import float_outputs
from runparity._workers.compiler import Build


class AccuracyAnalysis(Analysis):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._parts: dict[str, AccuracyPart] = {}

    def see(self, answer: Answer, build: Build) -> None:
        if not answer.has_values:
            return
        eager, actual = (
            [output for call in side for output in call]
            for side in (answer.eager, answer.response.outputs)
        )
        if (floats := float_outputs(self.subject, answer.vector)) is not None:
            found = accuracy([output for call in floats for output in call], eager, actual)
            part = AccuracyPart(accuracy=found, quantisation_snr_db=found.quantising_db)
        elif self.subject.case.provenance.is_eager:
            return  # A file's figures are against the float model already.
        elif narrowed := as_narrowed([each for call in answer.expected for each in call]):
            part = AccuracyPart(accuracy=accuracy(eager, narrowed, actual))
        else:
            return
        self._parts[answer.vector.name] = part

    def conclude(self, outcome: Outcome) -> Addition | None:
        wrong = {vector.name for vector in outcome.cell.vectors if vector.kind in WRONG_VALUES}
        notes = {
            name: comparison_with_float(part.accuracy)
            for name, part in self._parts.items()
            if name in wrong and part.accuracy
        }
        return Addition(vectors=self._parts, vector_notes=notes) if self._parts else None
