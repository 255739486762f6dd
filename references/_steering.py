"""Deep in a model, estimates compound layer by layer. PyTorch's own error keeps them in scale."""

import math
from dataclasses import replace

from torch import Tensor

from ._calls import Call
from ._estimates import Estimate, History, distance, hypot, times
from ._sums import norm

# Past this many dot products in a row, errors are well mixed, and alike in any runtime.
_DEEP = 2
_MEASURABLE = 32
# The noise may be this many times PyTorch's RMS error: in wide types, and in half precision.
_HEADROOM = (8.0, 2.0)
_MOST_GROWTH = 2.0


def steered(inherited: Estimate, call: Call) -> Estimate:
    """Rescale the errors that the call's result inherits from its operands."""
    history = History.merged(operand.history for operand in call.operands)
    if history.depth < _DEEP or inherited.value.numel() < _MEASURABLE:
        return inherited
    spread = hypot(inherited.noise, times(inherited.slack, 1 / 3))
    if spread is None:
        return inherited
    errors = distance(inherited.value, call.form.rounded(call.results[0])).nan_to_num_(posinf=0.0)
    ratios = errors / spread
    measured, headroom = _rms(ratios.flatten()).item(), _HEADROOM[call.form.is_half]
    if math.isnan(measured):
        return inherited
    factor = min(measured * headroom, max(1.0, min(measured, _MOST_GROWTH)))
    if history.has_jumps:
        # PyTorch falling on one side of a step says nothing of the other side.
        return replace(inherited, noise=times(inherited.noise, factor))
    noise = spread * factor
    if ratios.shape[-1] >= _MEASURABLE // 2:
        # Nor may one row drift away from the rest, unless PyTorch's error there does.
        typical = norm(errors.flatten()) / math.sqrt(errors.numel())
        ceiling = (spread * _rms(ratios)).fmax(typical).mul_(1.5 * headroom)
        noise = noise.fmin(ceiling)
    return Estimate(inherited.value, noise)


def _rms(ratios: Tensor) -> Tensor:
    squares = ratios.square().nan_to_num_(nan=math.nan, posinf=math.nan)
    return squares.nanmean(-1, keepdim=True).sqrt_()
