"""Where the accuracy of a quantised or narrowed model goes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from torch import Tensor

from runparity._api.parts import Accuracy
from runparity._base.dtypes import spell_dtype
from runparity._judge.expected import Expected
from runparity._judge.findings import PIECE


def accuracy(
    floats: Sequence[Tensor] | None, reference: Sequence[Tensor], actual: Sequence[Tensor] | None
) -> Accuracy:
    """A figure is left out where one of its two sides is missing."""
    return Accuracy(
        quantising_db=snr(floats, reference),
        runtime_db=snr(reference, actual),
        delivered_db=snr(floats, actual),
    )


def comparison_with_float(figures: Accuracy) -> list[str]:
    """Of a runtime that differs from its reference: whether its users gain or lose by that."""
    if not figures.nearness:
        return []
    how = figures.nearness.replace("further", "further from")
    return [
        f"the deployed program differs from its reference, and is {how} the float model: "
        f"{figures.delivered_db:.1f} dB, where the reference has {figures.quantising_db:.1f} dB"
    ]


def as_narrowed(expected: Sequence[Expected]) -> list[Tensor] | None:
    """PyTorch's answers in the runner's declared dtype, if that is narrower than the program's."""
    is_narrowed = any(
        each.as_declared is not None and each.precision not in (None, spell_dtype(each.eager.dtype))
        for each in expected
        if not each.eager.is_complex()
    )
    answers = [each.eager if each.as_declared is None else each.as_declared for each in expected]
    return answers if is_narrowed else None


def _in_pieces(tensor: Tensor) -> Iterator[Tensor]:
    return (piece.double() for piece in tensor.reshape(-1).split(PIECE))


def snr(signal: Sequence[Tensor] | None, noisy: Sequence[Tensor] | None) -> float | None:
    """In dB, over the floating tensors. A lost finite value makes it minus infinity."""
    power = noise = 0.0
    for clean, other in zip(signal or (), noisy or (), strict=False):
        if clean.is_floating_point() and other.is_floating_point() and clean.shape == other.shape:
            for own, got in zip(*map(_in_pieces, (clean, other)), strict=True):
                finite = own.isfinite()
                power += own[finite].square().sum().item()
                gaps = (own[finite] - got[finite]).nan_to_num(math.inf, math.inf, math.inf)
                noise += gaps.square().sum().item()
    if not power or math.isinf(power):
        return None
    if math.isinf(noise) or not noise:
        return -math.inf if noise else math.inf
    return 10 * math.log10(power / noise)
