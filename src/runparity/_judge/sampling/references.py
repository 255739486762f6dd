"""A model's references: PyTorch's answer, and the spread of honest runs around it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from runparity._api.records import VectorResult
from runparity._base.dtypes import spell_dtype
from runparity._judge.error_model.estimates import Estimate
from runparity._judge.error_model.formats import Arithmetic, is_inexact
from runparity._judge.error_model.freedoms import unsure
from runparity._judge.error_model.reruns import Reruns
from runparity._judge.expected import DEVIATIONS, Expected, References
from runparity._judge.sampling.disturbance import Disturbance
from runparity._judge.sampling.spread import Amounts, of_labels
from runparity._judge.sampling.survey import Survey, Trace

# A right answer nearly always passes on one run. Only an answer that does not gets more. With 32,
# an element's own deviation is known well enough that a million elements stay within theirs.
RUNS = (1, 4, 32)
# Four runs do not understate an allowance this many times, unless a choice falls the other way.
_HOPELESS = 16
# With choices, the most runs are followed by some with errors this many times as large. Those turn
# every near tie that an honest runtime might, where a plain run turns each only by chance.
_ROUGH_RUNS, _ROUGH = 8, 3.0


def more_runs(references: References, verdict: VectorResult) -> int:
    """How many runs are needed to be sure of the verdict, or 0 if it stands."""
    outputs = [expected for call in references for expected in call]
    runs = max((expected.runs for expected in outputs), default=0)
    if runs in (0, RUNS[-1]) or verdict.status == "pass" or verdict.kind == "structure":
        return 0
    # An element that no run has moved yet is infinitely far out with an error of one step.
    is_unmoved = verdict.worst and not verdict.worst.allowance and verdict.worst.error < math.inf
    is_hopeless = runs > RUNS[0] and (verdict.allowance_used or 0) > _HOPELESS and not is_unmoved
    is_settled = is_hopeless or verdict.status == "inconclusive"
    if is_settled and not any(expected.has_choices for expected in outputs):
        return 0
    return RUNS[RUNS.index(runs) + 1]


def sampled(
    eager: Sequence[Sequence[Tensor]],
    reruns: Reruns,
    survey: Survey,
    arithmetic: Arithmetic,
    runs: int,
) -> References:
    outputs = [
        [_Output(*pair) for pair in zip(*call, strict=True)]
        for call in zip(eager, survey.outputs, strict=True)
    ]

    answers = functools.partial(_answers, outputs, reruns, arithmetic)
    for seed in range(runs):
        for output, answer in answers(seed, 1.0):
            output.add(answer)
    for seed in range(_ROUGH_RUNS) if survey.has_choices and runs == RUNS[-1] else ():
        for output, answer in answers(runs + seed, _ROUGH):
            output.add_rough(answer)
    for output, answer in answers(0, 0.0) if arithmetic.compute_dtype else ():
        output.as_declared = answer.clone()
    references = [
        [
            replace(o.expected(arithmetic, runs), runs=runs, has_choices=survey.has_choices)
            for o in call
        ]
        for call in outputs
    ]
    return _with_doubts(references, reruns, survey)


class _Output:
    def __init__(self, eager: Tensor, trace: Trace) -> None:
        self.eager, self._step = eager, trace.step
        self.as_declared: Tensor | None = None
        is_amount = (is_inexact(eager.dtype) or trace.step) and eager.numel()
        self._plain = Amounts(eager, trace.step) if is_amount else None
        self._turned: Amounts | None = None
        self._noise: Tensor | None = None
        self._labels: list[Tensor] = []

    def add(self, answer: Tensor) -> None:
        if self._plain:
            self._plain.add(answer)
        else:
            self._labels.append(answer.clone())

    def add_rough(self, answer: Tensor) -> None:
        """It counts only if a choice fell the other way, which shows as a jump."""
        if not (self._plain and self._plain.runs):
            return self.add(answer)
        self._noise = self._plain.noise() if self._noise is None else self._noise
        if (self._plain.errors(answer) > self._noise * (_ROUGH * DEVIATIONS)).any():
            self._turned = self._turned or Amounts(self.eager)
            self._turned.add(answer)

    def expected(self, arithmetic: Arithmetic, runs: int) -> Expected:
        eager, as_declared = self.eager, self.as_declared
        if self._plain is None:
            labels = of_labels(eager, self._labels, is_final=runs == RUNS[-1])
            return Expected(eager, as_declared=as_declared, **labels)
        groups = [group for group in (self._plain, self._turned) if group and group.runs]
        if not groups:
            return Expected(eager)
        noise = groups[0].noise() if self._noise is None else self._noise
        if self._turned:
            noise = torch.maximum(noise, self._turned.noise())
        dtype = eager.dtype if is_inexact(eager.dtype) else torch.float32
        return Expected(
            eager,
            exact=eager.masked_fill(noise.isinf(), 0) if noise.max().isinf() else None,
            noise=noise,
            worst_score=max(group.worst_score(noise) for group in groups),
            as_declared=as_declared,
            precision=spell_dtype(arithmetic.format(dtype).digits),
            step=self._step,
        )


def _answers(
    outputs: list[list[_Output]], reruns: Reruns, arithmetic: Arithmetic, seed: int, strength: float
) -> Iterator[tuple[_Output, Tensor]]:
    calls = reruns.each_call(Disturbance(arithmetic, seed, strength))
    for own, call in zip(outputs, calls, strict=True):
        for output, answer in zip(own, call, strict=True):
            if answer.is_floating_point() and arithmetic.compute_dtype:
                answer = arithmetic.format(answer.dtype).rounded(answer)
            # A choice may change a shape, and no runtime is excused for that.
            if answer.shape == output.eager.shape and answer.numel():
                yield output, answer.detach()


def _with_doubts(references: References, reruns: Reruns, survey: Survey) -> References:
    if not survey.decompositions:
        return references
    estimates = [[Estimate(e.eager, e.noise, stored=e.eager) for e in call] for call in references]
    doubts = unsure(estimates, reruns, survey.decompositions)
    return [
        [replace(expected, unsure=doubt) for expected, doubt in zip(*call, strict=True)]
        for call in zip(references, doubts, strict=True)
    ]
