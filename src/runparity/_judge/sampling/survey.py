"""One run of a module, which shows whether it is a model, and what it does besides rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runparity._judge.error_model import products, quantisation, steps
from runparity._judge.error_model.calls import tensors_of
from runparity._judge.error_model.freedoms import DECOMPOSITIONS
from runparity._judge.error_model.reruns import ByStorage, Reruns, Variation

# Attention is one operator, and has two products in a row. Intervals that are carried through
# more grow far faster than real errors do.
_DEEPEST_OPERATOR = 2
# Intervals take some twenty float64 copies of a tensor, which must fit in a few gigabytes.
_LARGEST_OUTPUT = 2**24
# Their indices are a by-product, and their values have no step.
_CONTINUOUS = ("max_pool", "adaptive_max_pool", "_embedding_bag")


class Trace(NamedTuple):
    """Of a value that follows from the inputs.

    `depth` counts the products in a row behind it, and a half for a quantiser or a choice after
    the last. `step` is the gap between its levels, if it is quantised with one scale.
    """

    depth: float = 0.0
    step: float = 0.0


@dataclass
class Survey:
    # By call and output.
    outputs: list[list[Trace]] = field(default_factory=list)
    is_model: bool = False
    # Whether a rounded value meets a ranking or a threshold.
    has_choices: bool = False
    decompositions: set[str] = field(default_factory=set)


def survey_of(reruns: Reruns) -> Survey:
    surveyor = _Surveyor()
    for outputs in reruns.each_call(surveyor):
        surveyor.found.outputs.append([surveyor.traces.get(t) or Trace() for t in outputs])
        surveyor.found.is_model |= any(t.numel() > _LARGEST_OUTPUT for t in outputs)
    return surveyor.found


class _Surveyor(Variation):
    takes_composites_apart = True

    def __init__(self) -> None:
        super().__init__()
        self.found, self.traces = Survey(), ByStorage[Trace]()

    def enter(self, inputs: Sequence[Tensor]) -> None:
        for tensor in inputs:
            self.traces.set(tensor, Trace())

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, output = func.overloadpacket.__name__.removesuffix("_"), func(*args, **kwargs)
        self.found.decompositions |= {name} & {*DECOMPOSITIONS}
        given = tensors_of([*args, *kwargs.values()])
        traced = [(t, trace) for t in given if (trace := self.traces.get(t))]
        if not traced:
            return output
        depth = max(trace.depth for _, trace in traced)
        if name in products.RULES:
            depth += 1
            self.found.is_model |= depth > _DEEPEST_OPERATOR
        is_quantiser = quantisation.is_quantiser(name)
        reads_floats = any(tensor.is_floating_point() for tensor, _ in traced)
        for result in tensors_of(output):
            is_choice = reads_floats and not is_quantiser and _is_choice(name, result)
            self.found.has_choices |= is_choice
            has_step = depth > 0 and (is_quantiser or is_choice)
            own = math.floor(depth) + 0.5 if has_step else depth
            self.traces.set(result, Trace(own, _step(name, args)))
        return output


def _is_choice(name: str, result: Tensor) -> bool:
    if result.is_floating_point() or result.is_complex():
        return name in steps.JUMPING
    return not name.startswith((*_CONTINUOUS, "choose_qparams"))


def _step(name: str, args: Sequence[Any]) -> float:
    if name == "dequantize_per_tensor" and not torch.is_tensor(args[1]):
        return float(args[1])
    return 1.0 if name.startswith("quantize_") else 0.0
