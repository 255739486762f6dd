"""Errors in units in the last place, against the correctly rounded result."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from runparity._api.sweep_records import (
    APART,
    BINS,
    STEPS,
    Apart,
    Operand,
    Ulps,
    WorstInput,
    bin_of,
)
from runparity._judge.findings import Array, count

_EXPONENT_BITS = 0x7FF << 52
# As a factor, it takes a power of two into the binade below, and no other float64.
_JUST_UNDER_ONE = 1 - 2.0**-53
# A float32's sign, exponent and first digit decide its bin.
_BIN_SHIFT = 22
_BIN_OF_KEY = np.array(
    [bin_of(x) for x in (np.arange(1024, dtype=np.uint32) << _BIN_SHIFT).view(np.float32).tolist()]
)
_KEPT_WORST = 8


def bins_of(values: Array) -> tuple[Array, Array]:
    """Where each run of float32 values that share a bin starts, and that bin."""
    keys = values.view(np.uint32) >> _BIN_SHIFT
    starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
    return starts, _BIN_OF_KEY[keys[starts]]


def operands_at(operands: Sequence[Tensor], place: int) -> list[Operand]:
    found = []
    for tensor in (operand[place : place + 1].clone() for operand in operands):
        bits = bytes(reversed(tensor.view(torch.uint8).tolist())).hex()
        found.append(Operand(bits=f"0x{bits}", value=tensor.item() * 1))
    return found


def ulp(true: Array, dtype: torch.dtype) -> Array:
    """The unit of every reported error, as Khronos defines it: at a power of two, the gap below."""
    return spacing(true * _JUST_UNDER_ONE, dtype)


def spacing(true: Array, dtype: torch.dtype) -> Array:
    """The gap between the dtype's values, outwards from each float64. For integers it is 1."""
    if not dtype.is_floating_point:
        return np.ones(true.shape)
    form = torch.finfo(dtype)
    binade = (true.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.clip(binade, form.tiny, form.max, out=binade) * form.eps


class Truth:
    """The results that a stretch of inputs should have in a dtype."""

    def __init__(self, operands: Sequence[Tensor], true: Tensor, dtype: torch.dtype) -> None:
        self.operands, self.true = operands, true.double().numpy()
        with np.errstate(all="ignore"):
            self.unit = ulp(self.true, dtype)
            self.scaled = self.true / self.unit
            # In one step, and ties to even. A cast from float64 may round twice.
            self.nearest = np.rint(self.scaled)
            self.rounded = self.nearest * self.unit
        self.apart = self._groups(dtype)
        self.usual: slice | Array = slice(None)
        if self.apart:
            self.usual = np.flatnonzero(~np.logical_or.reduce(list(self.apart.values())))
        first = operands[0].float().numpy()[self.usual]
        self.bins = bins_of(first) if first.size else None

    def _groups(self, dtype: torch.dtype) -> dict[str, Array]:
        sides = [(t.float().numpy(), t.dtype) for t in self.operands] + [(self.rounded, dtype)]
        groups = {
            name: np.zeros(self.true.shape, bool) for name in ("nan", "infinity", "subnormal")
        }
        for values, own in (side for side in sides if side[1].is_floating_point):
            form, size = torch.finfo(own), np.abs(values)
            if not size.max() <= form.max:
                groups["nan"] |= np.isnan(size)
                groups["infinity"] |= (overflows := size > form.max)
                if values is self.rounded:
                    values[overflows] *= math.inf
            if not size.min() >= form.tiny:
                groups["subnormal"] |= (size < form.tiny) & (size > 0)
        groups["infinity"] &= ~groups["nan"]
        groups["subnormal"] &= ~(groups["nan"] | groups["infinity"])
        return {name: group for name, group in groups.items() if group.any()}


class UlpMeter:
    """Adds up one implementation's errors. `worst` has the worst inputs so far, worst first."""

    def __init__(self) -> None:
        self.worst: list[tuple[float, WorstInput]] = []
        self._beyond = [0] * (1 + len(STEPS))
        self._curve = np.full(BINS, -1.0)
        self._apart = {name: Apart() for name in APART}

    def add(self, truth: Truth, answer: Tensor) -> None:
        actual = answer.double().numpy()
        if truth.apart:
            differs = (actual != truth.rounded) & ~(np.isnan(actual) & np.isnan(truth.rounded))
            for name, group in truth.apart.items():
                self._apart[name].inputs += count(group)
                self._apart[name].inexact += count(group & differs)
        if truth.bins is None:
            return
        with np.errstate(all="ignore"):
            given = actual[truth.usual] / truth.unit[truth.usual]
            given[np.isnan(given)] = math.inf
            errors = np.abs(given - truth.scaled[truth.usual])
            steps = np.abs(given - truth.nearest[truth.usual])
        self._beyond[0] += steps.size
        for number, step in enumerate(STEPS, 1):
            if not (beyond := count(steps > step)):
                break
            self._beyond[number] += beyond
        starts, bins = truth.bins
        np.maximum.at(self._curve, bins, np.maximum.reduceat(errors, starts))
        self._keep_worst(truth, actual, errors)

    def figures(self) -> Ulps:
        histogram = [a - b for a, b in zip(self._beyond, [*self._beyond[1:], 0], strict=True)]
        largest, worst = self.worst[0] if self.worst else (None, None)
        return Ulps(
            largest=largest,
            worst=worst,
            histogram=histogram,
            correctly_rounded=histogram[0] / self._beyond[0] if self._beyond[0] else None,
            curve=[float(f"{error:.3g}") if error >= 0 else None for error in self._curve],
            **self._apart,
        )

    def _keep_worst(self, truth: Truth, actual: Array, errors: Array) -> None:
        error = float(errors[at := int(errors.argmax())])
        if len(self.worst) < _KEPT_WORST or error > self.worst[-1][0]:
            at = at if isinstance(truth.usual, slice) else int(truth.usual[at])
            operands = operands_at(truth.operands, at)
            found = WorstInput(operands=operands, exact=truth.true[at], actual=actual[at])
            self.worst = sorted([*self.worst, (error, found)], key=lambda w: -w[0])[:_KEPT_WORST]
