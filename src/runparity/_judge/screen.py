"""Spares the error model for a sample that is as near to PyTorch as others that it has passed.

For a large model, working out the allowances takes many times as long as running it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from torch import Tensor

from runparity._api.cases import Category
from runparity._api.records import VectorResult
from runparity._judge.accuracy import snr

# So many samples are judged in full before any is compared with them.
WITNESSES = 8
_SHARE_OF_LIMIT = 0.5


class Screen:
    def __init__(self) -> None:
        self._passed: list[list[float]] = []
        self._failed: list[list[float]] = []
        # For each sample that passed: the gaps at which it would have used up its allowance.
        self._limits: list[list[float]] = []

    def learn(self, eager: Sequence[Tensor], actual: Sequence[Tensor], full: VectorResult) -> None:
        if (gaps := _gaps(eager, actual)) is None:
            return
        if full.status == "mismatch":
            self._failed.append(gaps)
        elif full.status == "pass" and not full.blank:
            self._passed.append(gaps)
            used = full.allowance_used
            self._limits.append([gap / used if used and gap else math.inf for gap in gaps])

    def verdict(
        self, name: str, category: Category, eager: Sequence[Tensor], actual: Sequence[Tensor]
    ) -> VectorResult | None:
        """None if the sample must be judged in full."""
        if (gaps := _gaps(eager, actual)) is None:
            return None
        result = VectorResult(name=name, category=category, status="pass", stage="compare")
        result.screened, result.snr_db = True, snr(eager, actual)
        if _is_among(gaps, self._passed) and all(
            gap <= min(limits) * _SHARE_OF_LIMIT
            for gap, limits in zip(gaps, zip(*self._limits, strict=True), strict=True)
        ):
            return result
        # One that is far nearer than all that failed may well be right.
        if _is_among(gaps, self._failed) and sum(gaps) >= min(map(sum, self._failed)) / 2:
            result.status = "skipped"
            result.message = "only measured, since samples that are further off have failed"
            return result
        return None


def _is_among(gaps: Sequence[float], witnesses: Sequence[Sequence[float]]) -> bool:
    columns = zip(gaps, zip(*witnesses, strict=True), strict=True)
    return len(witnesses) >= WITNESSES and all(gap <= max(seen) for gap, seen in columns)


def _gaps(eager: Sequence[Tensor], actual: Sequence[Tensor]) -> list[float] | None:
    """For each floating output, errors against its own size. None if something else is amiss."""
    if [(t.dtype, t.shape) for t in eager] != [(t.dtype, t.shape) for t in actual]:
        return None
    gaps: list[float] = []
    for wanted, got in zip(eager, actual, strict=True):
        if not wanted.is_floating_point():
            if not wanted.equal(got):
                return None
            continue
        sizes, errors = wanted.double().abs(), (wanted.double() - got.double()).abs()
        if not (sizes.any() and errors.isfinite().all()):
            return None
        # The median keeps a few large elements from hiding an error of the small ones.
        typical = sizes[sizes > 0].median()
        relative = errors / (sizes + typical)
        gaps += [relative.max().item(), relative.square().mean().sqrt().item()]
    return gaps
