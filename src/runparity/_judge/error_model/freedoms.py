"""Finds the elements on which PyTorch's answer is only one of many, or is lost to overflow.

An answer that differs there may be right or wrong, and no allowance can tell which.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from runparity._base.torch_internals import pytree, schema
from runparity._judge.error_model.calls import named_arguments, tensors_of
from runparity._judge.error_model.estimates import Estimate
from runparity._judge.error_model.reruns import Reruns, Variation
from runparity._judge.error_model.rules import only_copies
from runparity._judge.expected import ANY_SIGN, ANY_VALUE

OVERFLOW = "overflow"
DECOMPOSITIONS = ("_linalg_svd", "linalg_qr", "_linalg_eigh", "linalg_eig", "_linalg_eigvals")
# Enough for every two of 255 vectors to get opposite signs in some run.
_SIGN_PATTERNS = 8
_EQUAL_ULPS = 64
_LARGEST = torch.finfo(torch.float64).max


def unsure(
    estimates: Sequence[Sequence[Estimate]], rerun: Reruns, seen: Collection[str]
) -> list[list[Tensor | None]]:
    """By call and output. `seen` has the decompositions that the module calls, and OVERFLOW."""
    variations: list[Variation] = [_Saturating()] if OVERFLOW in seen else []
    if any(name in seen for name in DECOMPOSITIONS):
        variations += map(_OtherBases, range(_SIGN_PATTERNS))
    runs = [rerun(variation) for variation in variations]
    return [
        [_levels(e, [run[step][output] for run in runs]) for output, e in enumerate(call)]
        for step, call in enumerate(estimates)
    ]


def _levels(estimate: Estimate, answers: Sequence[Tensor]) -> Tensor | None:
    own = estimate.stored
    if own is None or not answers or any(answer.shape != own.shape for answer in answers):
        return None
    reach = estimate.radius * 2 + torch.finfo(torch.float64).tiny

    def differs(a: Tensor, b: Tensor) -> Tensor:
        gap = (a - b).abs() if a.is_complex() else (a.double() - b.double()).abs()
        return ~((gap <= reach) | (a == b) | (a.isnan() & b.isnan()))

    levels = torch.zeros(own.shape, dtype=torch.uint8)
    for answer in answers:
        levels.clamp_(min=differs(answer, own).to(torch.uint8) * ANY_SIGN)
        is_other = differs(answer.abs(), own.abs()) if own.is_floating_point() else levels > 0
        levels.masked_fill_(is_other, ANY_VALUE)
    return levels if levels.any() else None


class _Saturating(Variation):
    """What overflowed float64 goes on as the largest number, as if the range were wider."""

    def __init__(self) -> None:
        super().__init__()
        self._overflowed = WeakIdKeyDictionary()

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = [t for t in tensors_of(list(args)) if t.dtype == torch.float64]
        marked = [tensor for tensor in given if tensor.untyped_storage() in self._overflowed]
        copies = only_copies(func.overloadpacket.__name__, named_arguments(func, args, kwargs))
        for tensor in () if copies else marked:
            torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).clamp_(
                -_LARGEST, _LARGEST
            )
        if schema(func).is_mutable:
            given = [tensor.clone() for tensor in given]
        output = func(*args, **kwargs)
        for number, result in enumerate(tensors_of(output)):
            if result.dtype != torch.float64 or not given or result.isfinite().all():
                continue
            if torch.Tag.pointwise in func.tags:
                overflows = result.isinf()
                for operand in given:
                    overflows &= operand.isfinite() & (operand != 0)
                marked += [result] * bool(overflows.any())
            elif not copies and not schema(func).is_mutable:
                # The operator's own steps overflowed, if it also does so on finite operands.
                tame = tensors_of(func(*pytree.tree_map_only(Tensor, _finite, args), **kwargs))
                is_large = any(_finite(t).abs().max() > math.sqrt(_LARGEST) / 2**20 for t in given)
                result.masked_fill_(~tame[number].isfinite() & ~result.isfinite() & is_large, 1.0)
            if marked:
                self._overflowed[result.untyped_storage()] = True
        return output


def _finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(1.0, 1.0, -1.0) if tensor.is_floating_point() else tensor


class _OtherBases(Variation):
    """Flips the signs of vectors, and rotates those that share a value."""

    def __init__(self, pattern: int) -> None:
        super().__init__()
        self._pattern = pattern

    def vary(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, output = func.overloadpacket.__name__, func(*args, **kwargs)
        if name == "_linalg_eigvals":
            return output.roll(self._pattern, -1)
        if name not in DECOMPOSITIONS or not all(tensor.numel() for tensor in output):
            return output
        if name == "_linalg_svd":
            left, values, right = output
            left = left @ self._change(values, left)
            return left, values, self._change(values, right.mH).mH @ right
        if name == "linalg_qr":
            basis, triangle = output
            count = min(args[0].shape[-2:])
            change = self._change(torch.arange(1.0, count + 1, dtype=torch.float64), basis)
            return basis @ change, change.mH @ triangle
        values, vectors = output
        if name == "_linalg_eigh":
            return values, vectors @ self._change(values, vectors)
        # Nor is the order of a general matrix's eigenvalues defined.
        vectors = vectors @ self._change(values, vectors)
        return values.roll(self._pattern, -1), vectors.roll(self._pattern, -1)

    def _change(self, values: Tensor, vectors: Tensor) -> Tensor:
        """A unitary matrix that mixes only the columns of equal value. Spare columns have 0."""
        count, known = vectors.shape[-1], values.shape[-1]
        values = torch.nn.functional.pad(values, (0, count - known))
        near = values.abs().amax(-1, keepdim=True) * (_EQUAL_ULPS * torch.finfo(values.dtype).eps)
        is_equal = (values[..., None] - values[..., None, :]).abs() <= near[..., None]
        index = torch.arange(count, dtype=torch.float64)
        # By position, so that the two sides of a decomposition get the same mixture.
        mixture = torch.sin((index[:, None] + 1) * (index + 2.5 + self._pattern)) / 2
        rotation = torch.linalg.qr(mixture * is_equal + torch.eye(count)).Q
        rotation = rotation * rotation.diagonal(0, -2, -1).sign()[..., None, :]
        flips = (index.long() % 255 + 1) >> self._pattern & 1
        turn = 1j if vectors.is_complex() else -1
        signs = torch.ones(count, dtype=vectors.dtype).masked_fill_(flips.bool(), turn)
        changed: Tensor = rotation.to(vectors.dtype) * signs
        return changed
