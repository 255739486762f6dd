"""What to expect of one output, from how far the sampled runs are from PyTorch's answer."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from runparity._judge.allowance import HEADROOM
from runparity._judge.expected import DEVIATIONS
from runparity._judge.findings import PIECE, sample_of

# A row or a channel is a group of its own once this many of its errors were seen.
_ENOUGH_ERRORS = 16
# The most deviations that an error of one step counts as. It then passes, and two steps do not.
_ONE_STEP = 4.0
_BINADES = 2**11


class Amounts:
    """For floats, and for the codes that stand for them."""

    def __init__(self, eager: Tensor, step: float = 0.0) -> None:
        """`step` is the gap between the levels of a quantised output."""
        self._eager, self._step, self.runs = eager, step, 0
        # Errors are squared in these units, so that float32 holds the squares.
        self._dtype = torch.float64 if eager.dtype.to_real() == torch.float64 else torch.float32
        sizes = self._sizes()
        self._unit = sizes.nan_to_num_(0.0, 0.0).median().item() or sizes.max().item() or 1.0
        self._squares = torch.zeros(eager.shape, dtype=self._dtype)
        self._moves = torch.zeros(eager.shape, dtype=torch.uint8)
        self._samples: list[Tensor] = []

    def errors(self, answer: Tensor) -> Tensor:
        """Infinite where only one side is finite."""
        eager, answer = (t if t.is_complex() else t.to(self._dtype) for t in (self._eager, answer))
        errors = answer - eager
        errors = errors.abs() if errors.is_complex() else errors.abs_()
        if not errors.sum().isfinite():
            is_same = (answer == eager) | (answer.isnan() & eager.isnan())
            errors = errors.nan_to_num_(math.inf, math.inf).masked_fill_(is_same, 0.0)
        return errors.contiguous()

    def add(self, answer: Tensor) -> None:
        errors = self.errors(answer)
        self._samples.append(errors.view(-1)[sample_of(errors.numel())].clone())
        self._moves += (has_moved := errors > 0)
        # A dead channel's errors are so small that their squares would vanish.
        least = torch.finfo(self._dtype).tiny / torch.finfo(self._dtype).eps
        self._squares += errors.div_(self._unit).square_().clamp_(min=least).mul_(has_moved)
        self.runs += 1

    def noise(self) -> Tensor:
        """Each element's deviation: its own, or that of like elements if that is larger.

        Few runs measure one element badly, and miss its rare flips. Like elements are those of its
        size, and those of its row or its channel. The calmest of these groups counts.
        """
        squares = self._squares
        if not squares.sum().isfinite():
            squares = squares.nan_to_num(posinf=0.0)
        slices = list(self._by_slice(squares))
        pooled = self._by_size(squares)
        for means in slices:
            torch.minimum(pooled, means, out=pooled)
        torch.maximum(pooled.mul_(self.runs), self._squares, out=pooled)
        # Any code may take the next step, although no run has shown that.
        return pooled.div_(self.runs).sqrt_().mul_(self._unit).clamp_(min=self._step / _ONE_STEP)

    def worst_score(self, noise: Tensor) -> float:
        """The largest RMS of error over noise that an honest run has, or that they lead one to."""
        noise = noise.view(-1)[sample_of(noise.numel())]
        ratios = (errors.div(noise).nan_to_num_(0.0) for errors in self._samples)
        scores = [each.square_().mean().sqrt().item() for each in ratios]
        far = statistics.fmean(scores) + DEVIATIONS * statistics.pstdev(scores)
        one_flip = _ONE_STEP / math.sqrt(len(noise)) if self._step else 0.0
        return max(*scores, far / HEADROOM, one_flip)

    def _sizes(self) -> Tensor:
        flat = self._eager.reshape(-1)[sample_of(self._eager.numel())]
        return (flat.abs() if flat.is_complex() else flat).to(self._dtype).abs()

    def _by_slice(self, squares: Tensor) -> Iterator[Tensor]:
        """The mean square of the errors that are not zero, at each index of each axis."""
        for axis in (axis for axis, size in enumerate(squares.shape) if size > 1):
            others = [other for other in range(squares.dim()) if other != axis]
            sides = squares, self._moves
            total, count = (
                t.sum(others, True, dtype=squares.dtype) if others else t for t in sides
            )
            yield (total / count).masked_fill_(count < _ENOUGH_ERRORS, math.inf)

    def _by_size(self, squares: Tensor) -> Tensor:
        """Likewise, among the elements of each binade."""
        pooled = torch.empty_like(squares)
        sides = (self._eager.reshape(-1), squares.view(-1), self._moves.view(-1), pooled.view(-1))
        pieces = list(zip(*(side.split(PIECE) for side in sides), strict=True))
        total, count = torch.zeros(2, _BINADES, dtype=torch.float64)
        for values, own, moves, _ in pieces:
            binades = _binades(values)
            total += binades.bincount(own, _BINADES)
            count += binades.bincount(moves, _BINADES)
        # The largest binades hold few elements. One that never moved takes after a lower one.
        nearest = (torch.arange(_BINADES) * (count > 0)).cummax(0).values
        means = (total / count.clamp_(min=1))[nearest].to(squares.dtype)
        for values, *_, out in pieces:
            torch.index_select(means, 0, _binades(values), out=out)
        return pooled


def _binades(values: Tensor) -> Tensor:
    sizes = values.abs() if values.is_complex() else values
    return (sizes.double().view(torch.int64) >> 52) & (_BINADES - 1)


def of_labels(eager: Tensor, answers: list[Tensor], *, is_final: bool) -> dict[str, Any]:
    """For indices, tokens and masks: the values that honest runs give, and how many others may be.

    That is as many as one run has that no other run has.
    """
    answers = [answer for answer in answers if not answer.equal(eager)]
    if not answers:
        return {}
    seen = torch.stack([eager, *answers])
    strays = max(int(((seen == answer).sum(0) == 1).sum()) for answer in answers)
    if strays < _ENOUGH_ERRORS and not is_final:
        strays = 0  # More runs can tell just which few may differ.
    radius = torch.zeros((), dtype=torch.float64).expand(seen.shape)
    return {"outcomes": seen, "outcome_radius": radius, "strays": int(strays * HEADROOM)}
