"""Deep in a model, estimates compound layer by layer. PyTorch's own error keeps them in scale."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call
from runparity._judge.error_model.estimates import Estimate, History, hypot, times
from runparity._judge.error_model.sums import norm

# Past this many dot products in a row, errors are well mixed, and alike in any runtime.
_DEEP = 2
_MEASURABLE = 32
# The noise may be this many times PyTorch's RMS error: in wide types, and in half precision.
_HEADROOM = (8.0, 2.0)
_FOR_DRIFT = 16
_OVER_WORST_ROW = 2.0
_MOST_GROWTH = 2.0


def steered(inherited: Estimate, call: Call) -> Estimate:
    """Rescale the errors that the call's result inherits from its operands."""
    history = History.merged(operand.history for operand in call.operands)
    if history.depth < _DEEP or inherited.value.numel() < _MEASURABLE:
        return inherited
    spread = hypot(inherited.noise, times(inherited.slack, 1 / 3))
    if spread is None:
        return inherited
    errors = (inherited.value - call.form.rounded(call.results[0])).abs_()
    # Where PyTorch overflowed, or the answer is open, there is nothing to measure.
    is_measured = errors.isfinite() & (spread < call.form.largest)
    ratios = (errors / spread).masked_fill_(~is_measured, math.nan)
    measured, headroom = _rms(ratios.flatten()).item(), _HEADROOM[call.form.is_half]
    headroom *= _FOR_DRIFT if history.has_drift else 1
    if math.isnan(measured):
        return inherited
    factor = min(measured * headroom, max(1.0, min(measured, _MOST_GROWTH)))
    if history.has_jumps:
        # PyTorch falling on one side of a step says nothing of the other side.
        return replace(inherited, noise=times(inherited.noise, factor))
    noise = spread * factor
    if ratios.shape[-1] >= _MEASURABLE // 2:
        # Nor may one row drift away from the rest, unless PyTorch's error there does.
        typical = norm(errors.masked_fill_(~is_measured, 0.0).flatten()) / math.sqrt(errors.numel())
        noise = noise.fmin((spread * _rms(ratios)).fmax(typical).mul_(1.5 * headroom))
        if history.has_drift:
            # A model amplifies that drift as it does PyTorch's error, in rows that chance picks.
            worst = _rms(errors).max() * _OVER_WORST_ROW
            noise = noise.fmax(spread * _rms(ratios) * _HEADROOM[False]).fmax(worst)
    return Estimate(inherited.value, torch.where(is_measured, noise, spread))


def _rms(ratios: Tensor) -> Tensor:
    squares = ratios.square().nan_to_num_(nan=math.nan, posinf=math.nan)
    return squares.nanmean(-1, keepdim=True).sqrt_()
