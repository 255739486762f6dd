"""Evaluating a sweep, one block at a time and in constant memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mpmath
import numpy as np
import torch
from torch import Tensor

from runparity._api.records import Declarations, VectorResult
from runparity._api.sweep_records import SweepResult, WorstInput
from runparity._base.errors import UsageError
from runparity._cases.flatten import FlatVector
from runparity._workers.attempt import Failure
from runparity._engine.cells import failed_vector
from runparity._workers.column import Response
from runparity._judge.overwrites import Overwrite, add_overwrites
from runparity._engine.subject import Subject
from runparity._sweeps.references import operands_of, true_results
from runparity._judge.allowance import same
from runparity._judge.findings import Array
from runparity._judge.policy import Rules
from runparity._judge.sweep import STRETCH, SweepJudge
from runparity._judge.ulps import spacing, ulp

# Of the answers that equal PyTorch's, this many give one that shows a wrong answer would fail.
_SPARED_PER_WITNESS = 256
# x - tanh(x) cancels twice the exponent of the smallest float32.
_MPMATH_BITS = 600
_MOST_REFERENCE_ULPS = 2**-8


class Sweeper:
    """`failures` are those of the classes of input that gave no outputs, by name."""

    def __init__(self, subject: Subject, rules: Rules, declared: Declarations) -> None:
        assert subject.sweep is not None
        self._subject, self._sweep, self._declared = subject, subject.sweep, declared
        self._judge = SweepJudge(rules, declared)
        self._overwrites: dict[str, Sequence[Overwrite]] = {}
        self.failures: dict[str, Failure] = {}

    def add(self, vector: FlatVector, response: Response) -> None:
        if response.failure:
            self.failures.setdefault(vector.name, response.failure)
            return
        if response.overwrites:
            self._overwrites.setdefault(vector.name, response.overwrites)
        operands, (outputs,) = operands_of(vector), response.outputs
        if len(operands[0]) > STRETCH:
            self._add_long(vector, outputs)
            return
        ((expected,),) = self._subject.expected(vector, self._declared)
        self._judge.add(vector.name, vector.category, operands, expected, outputs)

    def verdicts(self) -> list[VectorResult]:
        results = []
        for name, category, *_ in self._subject.headings:
            if failure := self.failures.get(name):
                results.append(failed_vector(FlatVector(name, category, []), failure))
                continue
            results.append(self._judge.verdict(name, category))
            if name in self._overwrites:
                add_overwrites(results[-1], self._overwrites[name], 1)
        return results

    def figures(self) -> SweepResult | None:
        sweep = self._sweep
        name = sweep.part_of or self._subject.job.case
        figures = self._judge.figures(name, sweep.width, sweep.size_of_domain)
        if figures and sweep.in_mpmath:
            meters = self._judge.runtime, self._judge.pytorch
            found = (worst for meter in meters for _, worst in meter.worst)
            # mpmath has no zero with a sign.
            inputs = {str(w): w for w in found if all(each.value for each in w.operands)}
            ((like,),) = self._subject.run_eager(self._subject.example)
            with self._subject.blaming("reference", "mpmath fails"):
                for worst in inputs.values():
                    self._confirm(worst, like.dtype)
            figures.confirmed = len(inputs)
        return figures

    def _add_long(self, vector: FlatVector, outputs: Sequence[Tensor]) -> None:
        """An answer that equals PyTorch's always passes, so few of those need an allowance."""
        name, category, operands = vector.name, vector.category, operands_of(vector)
        ((eager,),) = self._subject.run_eager(vector)
        if not self._judge.is_well_formed(name, category, eager, outputs):
            return
        (answer,), formula = outputs, self._sweep.in_float64
        if formula is None:
            chosen = torch.arange(len(answer))
        else:
            for start in range(0, len(answer), STRETCH):
                own, given, *part = (t[start : start + STRETCH] for t in (eager, answer, *operands))
                with self._subject.blaming("reference", "the float64 formula fails"):
                    true = true_results(self._sweep, part, own)
                self._judge.measure(name, part, true, own, given)
            is_chosen = ~same(*(_exactly(t) for t in (answer, eager)))
            is_chosen[::_SPARED_PER_WITNESS] = True
            chosen = torch.from_numpy(np.flatnonzero(is_chosen))
        # Interleaved, since an allowance can depend on the typical size of the results.
        stretches = math.ceil(len(chosen) / STRETCH)
        for places in (chosen[first::stretches] for first in range(stretches)):
            part = [operand[places] for operand in operands]
            stretch = FlatVector(name, category, [tuple(part)])
            ((expected,),) = self._subject.expected(stretch, self._declared)
            if formula is None:
                self._judge.add(name, category, part, expected, [answer[places]])
            else:
                self._judge.compare(name, category, part, expected, answer[places])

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
    assert subject.sweep is not None
    block = next(v for group in subject.groups() for v in group if v.name == result.name)
    operands = operands_of(block)
    if result.worst and result.worst.operands:
        pairs = zip(result.worst.operands, operands, strict=True)
        operands = [_from_bits(operand.bits, like.dtype) for operand, like in pairs]
    places = torch.arange(subject.sweep.width) % len(operands[0])
    return FlatVector(block.name, block.category, [tuple(t[places] for t in operands)])


def _exactly(tensor: Tensor) -> Array:
    """NumPy compares faster, and has no bfloat16."""
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _from_bits(bits: str, dtype: torch.dtype) -> Tensor:
    return torch.tensor(list(bytes.fromhex(bits[2:]))[::-1], dtype=torch.uint8).view(dtype)
