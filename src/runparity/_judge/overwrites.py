"""The verdict on a runtime that changed its caller's inputs."""

import math
from collections.abc import Sequence

import torch

from runparity._api.records import Element, VectorResult
from runparity._base.tensors import Overwrite
from runparity._judge.ulps import ulp

_SAMPLES = 5


def add_overwrites(result: VectorResult, overwrites: Sequence[Overwrite], calls: int) -> None:
    """Make it a mismatch, whose figures cover the changed inputs beside the outputs."""
    changes = [_Change(overwrite) for overwrite in overwrites]
    first, (worst, *samples) = overwrites[0], changes[0].examples()
    text = f"call {first.step}: " * (calls > 1) + f"input {first.input} was overwritten: "
    text += (
        f"{_spelled(worst.expected)} became {_spelled(worst.actual)}"
        + f" at {worst.index}" * bool(worst.index)
    )
    text += f"; {len(changes[0].places)} of {first.before.numel()} changed"
    if result.kind == "structure":
        result.message += f". Also, {text}"
        return
    if result.status == "mismatch":
        text += f". The outputs are wrong too ({result.kind}): {result.message}"
    for change in changes:
        change.add_figures(result)
    result.status, result.kind, result.message = "mismatch", "overwritten-input", text
    result.step, result.output = first.step if calls > 1 else None, None
    result.worst, result.samples = worst, samples


class _Change:
    """Where only a sign of zero or a NaN is concerned, the error counts as infinite."""

    def __init__(self, overwrite: Overwrite) -> None:
        sides = overwrite.before, overwrite.after
        self._before, self._after = (torch.view_as_real(t) if t.is_complex() else t for t in sides)
        self.places = (_bytes(self._before) != _bytes(self._after)).any(1).nonzero()[:, 0]
        self._old, self._new = (
            t.reshape(-1)[self.places].double() for t in (self._before, self._after)
        )
        gaps = (self._new - self._old).abs()
        self._errors = gaps.where(gaps > 0, math.inf)

    def examples(self) -> list[Element]:
        """The worst first."""
        found = []
        for rank in self._errors.argsort(descending=True, stable=True)[: 1 + _SAMPLES]:
            index = [int(i) for i in torch.unravel_index(self.places[rank], self._before.shape)]
            old, new = (_value(t[tuple(index)]) for t in (self._before, self._after))
            error = float(self._errors[rank])
            found.append(Element(index=index, expected=old, actual=new, error=error, allowance=0))
        return found

    def add_figures(self, result: VectorResult) -> None:
        result.elements = (result.elements or 0) + self._before.numel()
        result.wrong_elements = (result.wrong_elements or 0) + len(self.places)
        misplaced = int((self._old.isfinite() != self._new.isfinite()).sum())
        result.non_finite_errors = (result.non_finite_errors or 0) + misplaced
        finite = [*self._errors[self._errors.isfinite()].tolist(), result.finite_error or 0.0]
        result.max_finite_error = max(filter(math.isfinite, finite), default=0.0) or None
        result.max_abs_error = max(result.max_abs_error or 0.0, float(self._errors.max()))
        units = torch.from_numpy(ulp(self._old.nan_to_num(0, 0, 0).numpy(), self._before.dtype))
        result.max_ulps = max(result.max_ulps or 0.0, float((self._errors / units).max()))
        signal = float(self._before.double().nan_to_num(0, 0, 0).norm())
        ratio = signal / float(self._errors.norm())
        snr = 20 * math.log10(ratio) if 0 < ratio < math.inf else -math.inf
        result.snr_db = snr if result.snr_db is None else min(result.snr_db, snr)
        result.allowance_used = math.inf


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A row for each element, in row-major order."""
    flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).reshape(tensor.numel(), -1)


def _value(element: torch.Tensor) -> int | float:
    return float(element) if element.is_floating_point() else int(element.item())


def _spelled(value: float) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)
