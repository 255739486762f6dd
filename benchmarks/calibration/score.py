"""Runs every variant of a problem past the judge and past two flat tolerances."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import torch
from runparity.references.pytorch import call

from runparity import Rng, VectorResult
from runparity._api.cases import feed
from runparity._api.records import Declarations
from runparity._judge.compare import judge
from runparity._judge.error_model.formats import Arithmetic
from runparity._judge.error_model.reruns import Reruns
from runparity._judge.policy import load_policy
from runparity._judge.references import Referee
from runparity._judge.sampling.references import RUNS

from . import elementwise, graphs, reductions
from .problems import Variant

PROBLEMS = [*elementwise.PROBLEMS, *reductions.PROBLEMS, *graphs.PROBLEMS]


@dataclass
class VariantVerdict:
    label: str
    variant: Variant
    expected: list
    actual: list
    verdict: VectorResult

    @property
    def is_right(self) -> bool:
        return (self.verdict.status == "mismatch") == bool(self.variant.kinds)

    def passes(self, **tolerance) -> bool:
        """Whether `torch.testing.assert_close` would accept it."""
        eager = [[reference.eager for reference in step] for step in self.expected]
        try:
            torch.testing.assert_close(self.actual, eager, equal_nan=True, **tolerance)
        except AssertionError:
            return False
        return True


class Flat(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        result = self.function(*inputs)
        return list(result) if isinstance(result, tuple) else [result]


def expected_of(
    make_module,
    program,
    calls,
    is_ordinary=True,
    compute_dtype=None,
    flushes_subnormals=False,
    runs=RUNS[-1],
):
    """The references of some calls, without an engine."""
    eager = list(feed(calls, partial(call, make_module())))
    narrowest = getattr(torch, compute_dtype) if compute_dtype else None
    arithmetic = Arithmetic(narrowest, flushes_subnormals, not is_ordinary)
    return Referee().expect(eager, Reruns(make_module, program, calls), arithmetic, runs)


@cache
def _rules():
    return load_policy(None).rules("calibration/any-native", [], "any", None)


def trials(problem, seeds) -> Iterator[VariantVerdict]:
    def instance(function):
        return Flat(function() if problem.calls > 1 else function)

    program = None
    for seed in seeds:
        rng = Rng(seed)
        drawn = [problem.draw(rng) for _ in range(problem.calls)]
        for dtype in problem.dtypes:
            calls = [tuple(x.to(dtype) for x in inputs) for inputs in drawn]
            program = program or torch.export.export(instance(problem.function), calls[0])
            references = {}
            for variant in problem.variants:
                if dtype not in (variant.dtypes or problem.dtypes):
                    continue
                if (key := str(variant.declares)) not in references:
                    references[key] = expected_of(
                        lambda: instance(problem.function), program, calls, **variant.declares
                    )
                module, declared = instance(variant.function), Declarations(**variant.declares)
                actual = [module(*inputs) for inputs in calls]
                verdict = judge("", "ordinary", references[key], actual, _rules(), declared)
                label = f"{problem.name}: {variant.name}, {str(dtype).removeprefix('torch.')}"
                yield VariantVerdict(label, variant, references[key], actual, verdict)
