"""Judges a model's layers apart, each on PyTorch's own inputs.

A fault below the noise of the whole shows there, and a failure of the whole gets a place.
"""

import functools
from dataclasses import dataclass

from runparity._api.parts import LayersPart
from runparity._api.records import Cell, VectorResult
from runparity._base.text import first_line
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._engine.subject import Subject
from runparity._graph.assembling import side_by_side
from runparity._graph.graph import Graph
from runparity._graph.parts import Part, is_divisible
from runparity._judge.expected import is_coarse
from runparity._models.layer_figures import describe_layers
from runparity._models.layer_runs import LayerRuns, wrong_layers
from runparity._models.layer_verdicts import rulings, summary
from runparity._workers.attempt import Failure
from runparity._workers.compiler import Build

_JUDGED = ("pass", "mismatch", "inconclusive")


@dataclass(kw_only=True)
class LayerFindings(Addition):
    runs: LayerRuns
    # Those that are wrong on PyTorch's own inputs.
    wrong: list[tuple[Part, VectorResult]]
    # The one that made the cell fail, if the whole did not.
    faulty_layer: Graph | None = None


class Layers(Analysis):
    """Unless `is_asked`, only where they can add something. `places_failures` is one such case."""

    def __init__(self, bench: Bench, *, is_asked: bool, places_failures: bool) -> None:
        super().__init__(bench)
        self._is_asked, self._places_failures = is_asked, places_failures
        # Whether a fault could hide below the noise of the whole.
        self._is_coarse = False
        self._unsure: set[str] = set()

    def allows_pack(self) -> bool:
        references = (self.subject.expected(v, self.bench.declared) for v in self.subject.vectors)
        return not (_has_layers(self.subject) and any(map(is_coarse, references)))

    def see(self, answer: Answer, build: Build) -> None:
        self._is_coarse |= is_coarse(answer.expected)
        if any(each.unsure is not None for call in answer.expected for each in call):
            self._unsure.add(answer.vector.name)

    def conclude(self, outcome: Outcome) -> Addition | None:
        cell = outcome.cell
        # Layers that runparity compiled would say nothing of a user's own file.
        if self.bench.column.spec.artifact or not self._is_wanted(cell):
            return None
        if not _has_layers(self.subject):
            return Addition(notes=["it is too small to have layers"]) if self._is_asked else None
        try:
            return self._judge(cell)
        except Failure as failure:
            if failure.status == "incomplete" and not cell.failed:
                raise
            reason = f"{failure.status}: {first_line(failure.message)}"
            note = f"its layers could not be judged apart: {reason}"
            return Addition(notes=[note], log=failure.details)

    def _is_wanted(self, cell: Cell) -> bool:
        if not (cell.vectors and all(v.status in _JUDGED for v in cell.vectors)):
            return False
        if cell.failed and not self._places_failures:
            return False
        is_wrong = cell.status == "mismatch" and cell.kind not in ("structure", "overwritten-input")
        return self._is_asked or is_wrong or cell.status == "inconclusive" or self._is_coarse

    def _judge(self, cell: Cell) -> LayerFindings | None:
        runs = LayerRuns(self.bench, cell)
        partition = runs.partition()
        if not (trials := runs.trials(partition)):
            return None
        shown = next((trial for trial in trials if trial.first_fault), trials[0])
        is_detailed = self._is_asked or cell.failed or shown.first_fault is not None
        chain = functools.partial(runs.chain, partition, shown.moment) if is_detailed else None
        notes: list[str] = []
        layers = describe_layers(self.subject, partition, trials, shown, chain, notes)
        found = LayerFindings(
            cell=LayersPart(layers=layers, layers_vector=shown.moment.sample.name),
            notes=[*notes, summary(layers, cell.failed)],
            rulings=rulings(cell, partition, trials, self._unsure),
            runs=runs,
            wrong=wrong_layers(partition, trials),
        )
        if shown.first_fault and not cell.failed:
            found.faulty_layer = side_by_side(partition, [shown.first_fault], [shown.moment])
        return found


def _has_layers(subject: Subject) -> bool:
    return is_divisible(str(node.target) for node in subject.exported.graph.nodes)
