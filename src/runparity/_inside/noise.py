"""How far a correct file may be from PyTorch over one stretch.

A file does not say how it was folded, fused or quantised. So the stretch runs again, with each
step as rough as any usual way to store and compute it at the file's precision.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runparity._inside.stretch import Stretch
from runparity._inside.tape import MOVING, Step, run

_FLOAT32 = torch.finfo(torch.float32).eps
# The draws are slices of one table, repeated. Its length is prime, so it shares no tensor's period.
_TABLE = 262_147
# The highest code of a weight, where quantisers spare a bit for CPUs that would overflow with 8.
_SEVEN_BITS = 63


class Precision(NamedTuple):
    """`epsilon` is that of the narrowest floats. `bits` is 0 unless weights are quantised."""

    epsilon: float = _FLOAT32
    bits: int = 0
    # Whether the convolution in hand is known to have a scale for each channel.
    is_by_channel: bool = False
    # How many weights of a matrix share a scale, if the file says so.
    block: int = 0

    @property
    def is_lossy(self) -> bool:
        return bool(self.bits) or self.epsilon > _FLOAT32


def sampled_error(stretch: Stretch, precision: Precision, seed: int) -> Tensor:
    rough = _RoughRun(stretch, precision, seed)
    given = {index: rough.source(index, value) for index, value in stretch.given.items()}
    last = stretch.last.index
    return run(stretch.steps, given, rough.step)[last] - stretch.expected[last]


def folded_factor(steps: Sequence[Step], product: Step) -> Tensor:
    """By output channel, what a batch norm after a convolution multiplies its weights by."""
    last = product.index
    for step in steps:
        if step.reads == [last] and step.role in ("shift", "factor"):
            if step.role == "factor" and step.kind == "batch_norm":
                factor: Tensor = step.arguments[1]
                return factor.flatten().float()
            last = step.index
    return torch.ones(1)


class _RoughRun:
    def __init__(self, stretch: Stretch, precision: Precision, seed: int) -> None:
        self._stretch, self._precision, self._seed = stretch, precision, seed
        self._generator = torch.Generator().manual_seed(seed)
        # The values that the file is known to hold as codes.
        self._coded = set(stretch.ranges)
        self._coded |= {i for i, pin in stretch.pins.items() if pin.tensor and pin.tensor.grid}

    def source(self, index: int, value: Tensor) -> Tensor:
        if not value.is_floating_point():
            return value
        pin = self._stretch.pins.get(index)
        value = self._rounded(self._stretch.held(index, value), self._precision.epsilon)
        return value.add_(self._normal(value), alpha=pin.doubt) if pin else value

    def step(self, step: Step, operands: list[Any]) -> Tensor:
        if step.role in MOVING and self._coded.issuperset(step.reads):
            self._coded.add(step.index)
        if step.role in (*MOVING, "output") or not step.dtype.is_floating_point:
            return self._stretch.held(step.index, step(operands))
        # A float32 sum of n terms strays by about the root of n roundings.
        epsilon = max(self._precision.epsilon, _FLOAT32 * math.sqrt(_terms(step, operands)))
        for place, (operand, argument) in enumerate(zip(operands, step.arguments, strict=True)):
            if isinstance(operand, Tensor) and operand.is_floating_point():
                operands[place] = self._operand(step, operand, argument, epsilon)
        result = self._rounded(step(operands), epsilon)
        if held := self._stretch.ranges.get(step.index):
            # Integer kernels may be a whole step off, where rounding is half a step off at most.
            return held.clipped(result) + self._normal(result) * held.step / 2
        return result

    def _operand(self, step: Step, value: Tensor, argument: Any, epsilon: float) -> Tensor:
        bits, is_product = self._precision.bits, step.role == "product"
        if not isinstance(argument, Tensor):
            if bits and is_product and argument.index not in self._coded:
                value = self._on_grid(value, value.abs().max() / 127)
            return self._rounded(value, epsilon) if step.role != "pointwise" else value
        if bits and is_product:
            return self._on_grid(value, self._weight_step(step, value))
        # Other constants get 8 bits or more. A batch norm's are folded into the weights.
        if bits and value.numel() > 1 and step.kind != "batch_norm":
            return self._on_grid(value, value.abs().max() / 127)
        # The noise on a product's other operand stands for the rounding of its weights too.
        return value if is_product else self._rounded(value, epsilon)

    def _weight_step(self, step: Step, weight: Tensor) -> Tensor:
        bits = self._precision.bits
        by_rows = step.kind in ("convolution", "embedding")
        axes = list(range(1, weight.dim())) if by_rows else [max(weight.dim() - 2, 0)]
        largest = weight.abs().amax(axes, keepdim=True)
        if self._precision.block and not by_rows and weight.dim() > 1:
            blocks = weight.abs().split(self._precision.block, axes[0])
            largest = torch.cat([b.amax(axes, keepdim=True).expand_as(b) for b in blocks], axes[0])
            return largest / min(max(2 ** (bits - 1) - 1, 1), _SEVEN_BITS)
        if bits < 8:
            # Few give so few bits one scale for a whole tensor, so the first run does not.
            return (largest.max() if self._seed else largest) / max(2 ** (bits - 1) - 1, 1)
        is_transposed = step.kind == "convolution" and step.arguments[6]
        if self._precision.is_by_channel and step.kind == "convolution" and not is_transposed:
            return largest / _SEVEN_BITS
        # One scale for all, whether or not a batch norm was folded in first.
        factor = folded_factor(self._stretch.steps, step).abs().clamp(min=1e-30)
        if not by_rows or len(factor) != len(largest):
            return largest.max() / _SEVEN_BITS
        factor = factor.view_as(largest)
        return ((largest * factor).max() / factor).clamp(min=largest.max()) / _SEVEN_BITS

    def _on_grid(self, value: Tensor, step: Tensor) -> Tensor:
        # Each draw has a slightly different grid, and so other rounding errors.
        step = step.clamp(min=1e-30) * (1 + 0.1 * torch.rand((), generator=self._generator))
        return (value / step).round_().mul_(step)

    def _rounded(self, value: Tensor, epsilon: float) -> Tensor:
        """Rounding to nearest has a fifth of an epsilon as its deviation, and truncating a half."""
        return torch.addcmul(
            value, value.nan_to_num(0.0, 0.0, 0.0), self._normal(value), value=epsilon / 2
        )

    def _normal(self, like: Tensor) -> Tensor:
        start, count = int(torch.randint(_TABLE, (), generator=self._generator)), like.numel()
        draws = _table()[start : start + min(count, _TABLE)]
        return draws.repeat(-(-count // _TABLE))[:count].view(like.shape)


def _terms(step: Step, operands: list[Any]) -> int:
    """About how many numbers are added up for one element of the result."""
    if step.kind == "convolution":
        return int(operands[1][0].numel())
    first = operands[0] if operands and isinstance(operands[0], Tensor) else torch.ones(1)
    if step.role == "opaque":
        return first.numel()
    if step.role in ("product", "norm") or step.kind == "softmax":
        return first.shape[-1] if first.is_floating_point() and first.dim() else 1
    return max(first.numel() // max(step.shape.numel(), 1), 1)


@functools.cache
def _table() -> Tensor:
    return torch.randn(_TABLE, generator=torch.Generator().manual_seed(0)).repeat(2)
