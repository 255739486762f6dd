"""Evaluating a sweep, one block at a time and in constant memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mpmath
import numpy as np
import torch
from torch import Tensor

from runparity._api.parts import SweepPart
from runparity._api.records import VectorResult, worst_of
from runparity._api.sweep_records import SweepResult, WorstInput
from runparity._api.sweeps import Sweep
from runparity._base.errors import UsageError
from runparity._base.tensors import Overwrite
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Answer, Bench
from runparity._engine.evaluator import Evaluator, failed_vector
from runparity._engine.outcome import Addition
from runparity._engine.subject import Subject
from runparity._judge.allowance import same
from runparity._judge.findings import Array
from runparity._judge.overwrites import add_overwrites
from runparity._judge.sweep import STRETCH, SweepJudge
from runparity._judge.ulps import spacing, ulp
from runparity._sweeps.references import operands_of, true_results
from runparity._workers.executor import Response

# Of the answers that equal PyTorch's, this many give one that shows a wrong answer would fail.
_SPARED_PER_WITNESS = 256
# x - tanh(x) cancels twice the exponent of the smallest float32.
_MPMATH_BITS = 600
_MOST_REFERENCE_ULPS = 2**-8


class Sweeper(Evaluator):
    """Gives a verdict for each class of input. Its blocks are too many for analyses to see."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        assert isinstance(self.subject.case.vectors, Sweep)
        self._sweep, self._declared = self.subject.case.vectors, bench.declared
        self._sweep_judge = SweepJudge(bench.rules, bench.declared)
        self._overwrites: dict[str, Sequence[Overwrite]] = {}

    def wants(self, vector: FlatVector) -> bool:
        return vector.name not in self.failures

    def add(self, vector: FlatVector, response: Response) -> Answer | None:
        if response.failure:
            self.failures[vector.name] = response.failure
            return None
        if response.overwrites:
            self._overwrites.setdefault(vector.name, response.overwrites)
        operands, (outputs,) = operands_of(vector), response.outputs
        if len(operands[0]) > STRETCH:
            self._add_long(vector, outputs)
        else:
            ((expected,),) = self.subject.refer(vector, self._declared)
            self._sweep_judge.add(vector.name, vector.category, operands, expected, outputs)
        return None

    def finish(self) -> Addition:
        for name, category, *_ in self.subject.headings:
            if failure := self.failures.get(name):
                self.results.append(failed_vector(FlatVector(name, category, []), failure))
                continue
            self.results.append(self._sweep_judge.verdict(name, category))
            if name in self._overwrites:
                add_overwrites(self.results[-1], self._overwrites[name], 1)
        figures = self._figures()
        if worst_of(self.results).status == "mismatch":
            self.check_export(self.subject.example)
        return Addition(cell=SweepPart(sweep=figures))

    def _figures(self) -> SweepResult | None:
        sweep = self._sweep
        name = sweep.part_of or self.subject.job.case
        figures = self._sweep_judge.figures(name, sweep.width, sweep.size_of_domain)
        if figures and sweep.in_mpmath:
            meters = self._sweep_judge.runtime, self._sweep_judge.pytorch
            found = (worst for meter in meters for _, worst in meter.worst)
            # mpmath has no zero with a sign.
            inputs = {str(w): w for w in found if all(each.value for each in w.operands)}
            ((like,),) = self.subject.run_eager(self.subject.example)
            with self.subject.blaming("reference", "mpmath fails"):
                for worst in inputs.values():
                    self._confirm(worst, like.dtype)
            figures.confirmed = len(inputs)
        return figures

    def _add_long(self, vector: FlatVector, outputs: Sequence[Tensor]) -> None:
        """An answer that equals PyTorch's always passes, so few of those need an allowance."""
        name, category, operands = vector.name, vector.category, operands_of(vector)
        ((eager,),) = self.subject.run_eager(vector)
        if not self._sweep_judge.is_well_formed(name, category, eager, outputs):
            return
        (answer,), formula = outputs, self._sweep.in_float64
        if formula is None:
            chosen = torch.arange(len(answer))
        else:
            for start in range(0, len(answer), STRETCH):
                own, given, *part = (t[start : start + STRETCH] for t in (eager, answer, *operands))
                with self.subject.blaming("reference", "the float64 formula fails"):
                    true = true_results(self._sweep, part, own)
                self._sweep_judge.measure(name, part, true, own, given)
            is_chosen = ~same(*(_exactly(t) for t in (answer, eager)))
            is_chosen[::_SPARED_PER_WITNESS] = True
            chosen = torch.from_numpy(np.flatnonzero(is_chosen))
        # Interleaved, since an allowance can depend on the typical size of the results.
        stretches = math.ceil(len(chosen) / STRETCH)
        for places in (chosen[first::stretches] for first in range(stretches)):
            part = [operand[places] for operand in operands]
            stretch = FlatVector(name, category, [tuple(part)])
            ((expected,),) = self.subject.refer(stretch, self._declared)
            if formula is None:
                self._sweep_judge.add(name, category, part, expected, [answer[places]])
            else:
                self._sweep_judge.compare(name, category, part, expected, answer[places])

    def _confirm(self, worst: WorstInput, dtype: torch.dtype) -> None:
        assert self._sweep.in_mpmath is not None
        with mpmath.workprec(_MPMATH_BITS):
            true = float(self._sweep.in_mpmath(*(mpmath.mpf(x.value) for x in worst.operands)))
        error, exact = abs(true - worst.exact), np.array([worst.exact])
        if not error <= spacing(exact, dtype)[0] * _MOST_REFERENCE_ULPS:
            ulps = error / ulp(exact, dtype)[0]
            raise UsageError(
                f"for {worst}, float64 gives {worst.exact!r} and mpmath {true!r}, which is "
                f"{ulps:.3g} ULPs away. Check that `in_mpmath` is the module's function. If it is, "
                "give the Sweep an `in_float64` that loses no digits."
            )


def failing_call(subject: Subject, result: VectorResult) -> FlatVector:
    """One call of the program that shows a failure: the worst input, in every place."""
    block = next(v for group in subject.groups() for v in group if v.name == result.name)
    operands = operands_of(block)
    if result.worst and result.worst.operands:
        pairs = zip(result.worst.operands, operands, strict=True)
        operands = [_from_bits(operand.bits, like.dtype) for operand, like in pairs]
    places = torch.arange(subject.oracle.width) % len(operands[0])
    return FlatVector(block.name, block.category, [tuple(t[places] for t in operands)])


def _exactly(tensor: Tensor) -> Array:
    """NumPy compares faster, and has no bfloat16."""
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _from_bits(bits: str, dtype: torch.dtype) -> Tensor:
    return torch.tensor(list(bytes.fromhex(bits[2:]))[::-1], dtype=torch.uint8).view(dtype)
