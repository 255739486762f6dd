"""What is known of a rounded result once its bits are read as another type."""

import math

import torch
from torch import Tensor

from runparity._judge.error_model.calls import ends
from runparity._judge.error_model.estimates import Estimate, distance
from runparity._judge.error_model.formats import widened


def reinterpreted(flat: Estimate, stored: Tensor, seen: Tensor) -> Estimate:
    """`flat` describes the storage `stored`, and `seen` is its bytes as the other type."""
    radius, value = flat.radius, widened(seen).clone()
    if stored.itemsize != seen.itemsize or stored.is_complex() or seen.is_complex():
        by_byte = (radius > 0).repeat_interleave(stored.itemsize)
        is_open = by_byte[: seen.nbytes].view(-1, seen.itemsize).any(1)
        slack = torch.zeros(seen.shape, dtype=torch.float64)
    else:
        # On either side of zero, the bits rise with the size of the value.
        low, high = (end.to(stored.dtype) for end in ends(flat.value, radius))
        moves = (distance(end.view(seen.dtype), value) for end in (low, high))
        slack = torch.maximum(*moves).masked_fill(radius == 0, 0.0)
        is_open = (radius > 0) & (low <= 0) & (high >= 0)
    return Estimate(value, slack=slack.masked_fill(is_open, math.inf), history=flat.history)
