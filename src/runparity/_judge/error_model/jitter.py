"""Bounds a deep quantised or half-precision model by what honest runs of it do.

Intervals that are carried through many quantisers grow without limit. Real errors do not: once a
few codes have flipped, two runs differ by about the quantisation noise, and by no more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from runparity._judge.error_model import quantisation
from runparity._judge.error_model.calls import named_arguments, tensors_of
from runparity._judge.error_model.estimates import Estimate, History
from runparity._judge.error_model.formats import Arithmetic, Format, is_inexact
from runparity._judge.error_model.reruns import Rerun, Variation
from runparity._judge.error_model.rules import AT_ITS_WORD, only_copies
from runparity._judge.expected import DEVIATIONS

_DEEP = 2
_VERY_DEEP = 12
# In steps. It flips one code in 13, which adds about as much noise as quantising did.
_DITHER = 0.15
# Each pair of runs has opposite draws, so that a value near a tie falls on both sides.
_PAIRS = (2, 6)
_FEW_ELEMENTS = 2**10
_HEADROOM = 1.5
# A flipped code moves whole rows at once.
_INDEPENDENT = 16


def is_deep(history: History) -> bool:
    return history.depth >= _DEEP


def is_coarse(history: History, output: torch.dtype) -> bool:
    """Whether a fault can hide: below the noise of honest runs, or behind a token or a class."""
    is_rounded = history.has_steps or history.has_half_products or not is_inexact(output)
    return (is_rounded or history.has_drift) and is_deep(history)


def bounded(
    estimates: Sequence[Sequence[Estimate]], rerun: Rerun, arithmetic: Arithmetic
) -> list[list[Estimate]]:
    """By call and output, with the spread of the runs where that says more than the intervals."""
    sizes = [e.value.numel() for call in estimates for e in call if _correction(e)]
    pairs = range(_PAIRS[min(sizes) < _FEW_ELEMENTS]) if sizes else ()
    runs = [rerun(Jitter(arithmetic, seed, sign)) for seed in pairs for sign in (-1, 1)]

    def corrected(estimate: Estimate, answers: Sequence[Tensor]) -> Estimate:
        value, correction = estimate.value, _correction(estimate)
        if not (correction and value.numel()) or any(a.shape != value.shape for a in answers):
            return estimate
        squares = [(answer.double() - value.double()).square_() for answer in answers]
        return correction(estimate, torch.stack(squares).mean(0))

    return [
        [corrected(each, [run[step][output] for run in runs]) for output, each in enumerate(call)]
        for step, call in enumerate(estimates)
    ]


def _correction(estimate: Estimate) -> Callable[[Estimate, Tensor], Estimate] | None:
    """A few runs say nothing of a rare turn at a threshold or in a ranking."""
    history, is_float = estimate.history, estimate.value.is_floating_point()
    if history.has_choices:
        return None
    if history.has_steps:
        is_amount = is_float or estimate.grid is not None
        return _narrowed if is_amount and is_deep(history) else None
    is_very_deep = history.has_half_products and history.depth >= _VERY_DEEP
    return _widened if is_float and is_very_deep and estimate.value.dim() else None


def _widened(estimate: Estimate, squares: Tensor) -> Estimate:
    """One large feature can move a whole row. PyTorch's own error is then a single draw."""
    spread = squares.nan_to_num(0.0, 0.0).mean(-1, keepdim=True).sqrt_()
    return (
        estimate if estimate.noise is None else replace(estimate, noise=estimate.noise.fmax(spread))
    )


def _narrowed(estimate: Estimate, squares: Tensor) -> Estimate:
    """Each element keeps the narrower of its interval and the runs' spread."""
    noise = _pooled(squares.nan_to_num(posinf=0.0)).sqrt_().mul_(_HEADROOM)
    slack = torch.full_like(noise, estimate.grid.step if estimate.grid else 0.0)
    is_narrower = (noise * DEVIATIONS + slack < estimate.radius) & squares.isfinite() & (noise > 0)
    if not is_narrower.any():
        return estimate
    noise, slack = (
        torch.where(is_narrower, new, 0.0 if old is None else old)
        for new, old in ((noise, estimate.noise), (slack, estimate.slack))
    )
    if not estimate.value.is_floating_point():
        noise, slack = torch.zeros_like(noise), (noise * DEVIATIONS + slack).ceil_()
    history = History.merged((estimate.history, History(independent=_INDEPENDENT)))
    return replace(estimate, noise=noise, slack=slack, history=history, outcomes=())


def _pooled(squares: Tensor) -> Tensor:
    """Few runs measure one element badly. Its token, its channel and the whole output help."""
    overall = squares.mean()
    pooled = overall.expand(squares.shape)
    for axis in range(squares.dim()) if overall and squares.dim() > 1 else ():
        others = [other for other in range(squares.dim()) if other != axis]
        pooled = pooled * (squares.mean(others, keepdim=True) / overall).clamp_(min=1)
    return torch.maximum(pooled, squares)


class Jitter(Variation):
    """Rounds anew whatever follows from the inputs. Weights that are quantised on the way stay."""

    def __init__(self, arithmetic: Arithmetic, seed: int, sign: int) -> None:
        super().__init__()
        self._arithmetic, self._sign = arithmetic, sign
        self._generator = torch.Generator().manual_seed(seed)
        self._live = WeakIdKeyDictionary()

    def enter(self, inputs: Sequence[Tensor]) -> None:
        for tensor in inputs:
            self._live[tensor.untyped_storage()] = True

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, arguments = func.overloadpacket.__name__, named_arguments(func, args, kwargs)
        given = [t for t in tensors_of(list(arguments.values())) if t.layout == torch.strided]
        if not any(tensor.untyped_storage() in self._live for tensor in given):
            return (
                self._held(func(*args, **kwargs)) if "dequantize" in name else func(*args, **kwargs)
            )
        if name in ("round", "round_") and args[0].is_floating_point():
            dithered = (args[0] + self._draw(args[0], _DITHER)).to(args[0].dtype)
            args = (args[0].copy_(dithered) if name == "round_" else dithered, *args[1:])
        elif func.namespace == quantisation.NAMESPACE and name.startswith("quantize_"):
            scale = torch.as_tensor(quantisation.scales_of(name, arguments))
            scale = quantisation.spread(name, arguments, scale, args[0])
            args = ((args[0] + self._draw(args[0], _DITHER) * scale).float(), *args[1:])
        output = func(*args, **kwargs)
        results = tensors_of(output)
        self.enter([tensor for tensor in results if tensor.layout == torch.strided])
        if name not in AT_ITS_WORD and not only_copies(name.removesuffix("_"), arguments):
            for result in results:
                self._round_anew(result)
        return output

    def _round_anew(self, result: Tensor) -> None:
        if not result.is_floating_point() or torch.equal(result, result.round()):
            return  # Codes are exact.
        form = self._arithmetic.format(result.dtype)
        if width := self._width(form):
            moved = result.float() * (1 + self._draw(result, width))
            result.copy_(torch.where(moved.abs() < form.largest, form.rounded(moved), result))

    def _width(self, form: Format) -> float:
        """The largest share by which a result is moved."""
        return form.ulp if form.is_half else 0.0

    def _held(self, weight: Tensor) -> Tensor:
        return self._arithmetic.format(weight.dtype).rounded(weight)

    def _draw(self, like: Tensor, width: float) -> Tensor:
        return (torch.rand(like.shape, generator=self._generator) * 2 - 1) * (width * self._sign)
