"""The layers of a user's own file, each judged on the inputs that the file itself gave it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from runparity._api.parts import Inside, Layer, LayersPart
from runparity._api.records import Cell, VectorResult
from runparity._api.vocabulary import WRONG_VALUES
from runparity._base.dtypes import HALVES
from runparity._base.tensors import HALF_DTYPES
from runparity._base.text import first_line
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Analysis, Answer, Bench
from runparity._engine.outcome import Addition, Outcome
from runparity._inside.costs import measure_costs
from runparity._inside.examination import withdraw
from runparity._inside.looking import Look, look_inside, precision_of, replaying, worst_db
from runparity._workers.attempt import Failure
from runparity._workers.compiler import Build

# Two correct runs of one file that fuse differently may be so far apart in their distance from
# PyTorch: a factor of three.
_ALIKE_DB = 10


@dataclass
class _Sample:
    vector: FlatVector
    verdict: VectorResult
    outputs: Sequence[Tensor]
    # How near its first call is to PyTorch's.
    snr_db: float

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest for the one to look at: a wrong one, and else the worst of the user's own."""
        return self.verdict.status != "mismatch", self.vector.is_further, self.snr_db


@dataclass(kw_only=True)
class FileFindings(Addition):
    """With what it takes to look again."""

    bench: Bench
    vector: FlatVector


class FileLayers(Analysis):
    """Unless `is_asked`, only if the file is wrong, or so coarse that a fault could hide in it."""

    def __init__(self, bench: Bench, *, is_asked: bool, places_failures: bool) -> None:
        super().__init__(bench)
        self._is_asked, self._places_failures = is_asked, places_failures
        self._found = found = bench.column.description.artifact
        self._is_coarse = bool(found and found.quantised) or bench.declared.compute_dtype in HALVES
        self._sample: _Sample | None = None

    def see(self, answer: Answer, build: Build) -> None:
        if self._found and answer.has_values and answer.response.outputs:
            eager, outputs = answer.eager[0], answer.response.outputs[0]
            self._is_coarse |= any(output.dtype in HALF_DTYPES for output in eager)
            sample = _Sample(answer.vector, answer.verdict, outputs, worst_db(eager, outputs))
            if self._sample is None or sample.rank < self._sample.rank:
                self._sample = sample

    def conclude(self, outcome: Outcome) -> Addition | None:
        cell, sample = outcome.cell, self._sample
        if sample is None or not self._is_wanted(cell):
            return None
        if not self.bench.column.description.taps:
            return Addition(notes=["only the whole was judged: its runner cannot look inside it"])
        try:
            with look_inside(self.bench, sample.vector) as look:
                return self._addition(cell, sample, look)
        except Failure as failure:
            if failure.status == "incomplete" and not cell.failed:
                raise
            note = f"only the whole was judged: {first_line(failure.message)}"
            return Addition(notes=[note], log=failure.details)

    def _is_wanted(self, cell: Cell) -> bool:
        if cell.failed:
            return self._places_failures and (cell.kind in WRONG_VALUES or self._is_asked)
        return self._is_asked or self._is_coarse or cell.status == "inconclusive"

    def _addition(self, cell: Cell, sample: _Sample, look: Look) -> Addition | None:
        if not look.rows:
            return Addition(notes=["it has no layers"]) if self._is_asked else None
        if precision_of(self.bench, look.tape).is_lossy:
            with replaying(self.bench):
                measure_costs(look.tape, look.rows)
        layers, tapped_db = [row.layer for row in look.rows], worst_db(look.eager, look.outputs)
        wrong = [layer for layer in layers if layer.status == "mismatch"]
        is_spoilt = tapped_db < sample.snr_db - _ALIKE_DB and not self._passes(sample, look)
        for layer in wrong if is_spoilt else ():
            withdraw(layer, f"only when it is tapped: {layer.message}")
        inside = Inside(
            paired=sum(len(row.anchors) for row in look.rows if row.match),
            total=sum(len(row.anchors) for row in look.rows),
            plain_db=sample.snr_db,
            tapped_db=tapped_db,
        )
        is_cured = tapped_db > sample.snr_db + _ALIKE_DB and (
            bool(cell.quantised) or (cell.failed and self._passes(sample, look))
        )
        inside.tapping = "spoils" if is_spoilt else "cures" if is_cured else "same"
        own = next(vector for vector in cell.vectors if vector.name == sample.vector.name)
        return FileFindings(
            bench=self.bench,
            vector=sample.vector,
            cell=LayersPart(layers=layers, layers_vector=own.name, inside=inside),
            notes=list(_notes(sample, bool(wrong))),
            rulings={own.name: _blamed(own, wrong[0])} if wrong and not is_spoilt else {},
        )

    def _passes(self, sample: _Sample, look: Look) -> bool:
        """Whether the tapped answer does. A quantised file has no such verdict."""
        if self._found and self._found.quantised:
            return False
        first = FlatVector(f"{sample.vector.name}, tapped", "ordinary", sample.vector.calls[:1])
        vector = first if sample.vector.calls[1:] else sample.vector
        return self.bench.verdict(vector, [look.outputs])[0].status == "pass"


def _notes(sample: _Sample, has_fault: bool) -> Iterator[str]:
    if sample.verdict.status == "mismatch" and sample.verdict.step and not has_fault:
        yield f"its layers were judged on call 0, and it goes wrong at call {sample.verdict.step}"


def _blamed(whole: VectorResult, layer: Layer) -> VectorResult:
    """The first wrong layer's verdict, in the place of the whole's."""
    used, own = layer.allowance_used, layer.own.delivered_db
    return whole.model_copy(
        update={
            "status": "mismatch",
            "kind": layer.kind,
            "stage": "compare",
            "layer": layer.name,
            "by_parts": True,
            "untested": [],
            "allowance_used": used if used and used < math.inf else None,
            "message": f"layer {layer.name}, on the file's own inputs: {layer.message}",
            "snr_db": layer.own.runtime_db if own is None else own,
            **dict.fromkeys(("worst", "step", "output", "max_abs_error", "max_ulps", "elements")),
        }
    )
