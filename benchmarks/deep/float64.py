"""How far a fault is from float64, beside the honest variants. No judge is asked."""

import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_map

from .variant import Outputs, Variant, Vectors, outputs_of

VISIBLE_RATIO = 3


class Excess(NamedTuple):
    """A fault's error, over the largest of eager PyTorch and the honest variants."""

    # By RMS or by largest element, in the output where that is more.
    whole: float
    # By RMS, in the call of an operator where that is most. It is 0 if no operator is changed.
    operator: float

    @property
    def is_visible(self) -> bool:
        return max(self) >= VISIBLE_RATIO


class _Float64(Variant):
    """Quantisers define the model, so they keep their own arithmetic."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__(program)
        self.state = tree_map(_widened, self.state)

    def __call__(self, *inputs):
        return super().__call__(*map(_widened, inputs))

    def compute(self, node, op, args, kwargs):
        if op == "_assert_tensor_metadata":
            return None
        if "quantize" in op or "qparams" in op:
            return tree_map(_widened, node.target(*map(_as_exported, args, node.args), **kwargs))
        args, kwargs = tree_map(_widened, (args, kwargs))
        return node.target(*args, **kwargs)


def _widened(value):
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def _as_exported(value, source):
    return value.to(source.meta["val"].dtype) if torch.is_tensor(value) else value


class Yardstick:
    """The runs of one program that its variants are compared with."""

    def __init__(
        self, program: ExportedProgram, vectors: Vectors, honest: Iterable[type[Variant]]
    ) -> None:
        self._program, self._vectors, self._honest = program, vectors, [Variant, *honest]
        self._outputs_of = functools.cache(lambda variant: outputs_of(variant, program, vectors))

    def is_eager(self, variant: type[Variant]) -> bool:
        """Whether an honest variant gives PyTorch's outputs exactly."""
        return _are_equal(self._outputs_of(variant), self._outputs_of(Variant))

    def excess(self, fault: type[Variant], only: Hashable | None) -> Excess | None:
        """None if the fault changes no operator and no output."""
        ratios: list[float] = []
        operator_ratio = self._operator_ratio

        class Watched(fault):
            def compute(self, node, op, args, kwargs):
                self.has_struck = False
                result = super().compute(node, op, args, kwargs)
                if self.has_struck and not torch.equal(result, node.target(*args, **kwargs)):
                    ratios.append(operator_ratio(result, self.env, (node, op, args, kwargs)))
                return result

            def plants(self, mark):
                self.has_struck = super().plants(mark)
                return self.has_struck

        outputs = outputs_of(functools.partial(Watched, only=only), self._program, self._vectors)
        if not ratios and _are_equal(outputs, self._outputs_of(Variant)):
            return None
        honest = zip(*(self._errors(self._outputs_of(each)) for each in self._honest), strict=True)
        return Excess(max(map(_ratio, self._errors(outputs), honest)), max(ratios, default=0.0))

    def _errors(self, outputs: Outputs) -> list[float]:
        """Two for each output, from its worst call.

        Vectors are pooled, since on any one a near tie may spare every honest variant.
        """
        exact = self._outputs_of(_Float64)
        return [
            max(map(measure, own, true))
            for own, true in zip(outputs, exact, strict=True)
            for measure in (_rms_error, _largest_error)
        ]

    def _operator_ratio(self, result: torch.Tensor, env: dict, call: tuple) -> float:
        for instance in self._instances:
            instance.env = env
        exact, *honest = (instance.compute(*call) for instance in self._instances)
        return _ratio(_rms_error(result, exact), [_rms_error(each, exact) for each in honest])

    @functools.cached_property
    def _instances(self) -> list[Variant]:
        return [variant(self._program) for variant in (_Float64, *self._honest)]


def _are_equal(first: Outputs, second: Outputs) -> bool:
    return all(all(map(torch.equal, *calls)) for calls in zip(first, second, strict=True))


def _differences(actual: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return (actual.double() - exact).abs().nan_to_num(math.inf, math.inf)


def _rms_error(actual: torch.Tensor, exact: torch.Tensor) -> float:
    return _differences(actual, exact).square().mean().sqrt().item()


def _largest_error(actual: torch.Tensor, exact: torch.Tensor) -> float:
    return _differences(actual, exact).max().item()


def _ratio(error: float, honest: Sequence[float]) -> float:
    if error == max(honest):
        return 1.0
    return error / max(honest) if max(honest) else math.inf
