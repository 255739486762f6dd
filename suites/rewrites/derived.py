"""The operators of `ops` on constants, for the constant folders, and on channels_last inputs."""

import copy
import importlib
import math
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from runparity import Case, Vector, case
from runparity.kit.torch_internals import pytree

from .. import ops
from ..ops._operands import ChannelsLast, Given, Operand, Slots, Weight
from ..ops._rows import DECLARED, Row

_FOLDERS = ("const_elimination", "FoldConstant", "iree-consteval-jit-globals", "canonicalize")
_LAYOUTS = ("ChannelsLastTaggedReshapePass", "DimOrderOpsRevertPass")
# These rows' operators, or their other arguments, fit only the rank that the row has.
_OF_FIXED_RANK = """
    *1d* col2im* conv* *pool* affine_grid* cross_entropy* nll_loss* cat cat_* trace view* repeat
    repeat_[!i]* assign_slice* *_then_reshape permute_then_permute write_* mm* bmm* mv tensordot*
    addmm* baddbmm* pdist* irfft* index index_[!s]* gather* take_along* embedding_* *_backward
    *scatter* *attention* lstm* gru* rnn*
"""
_LEADING_AXES = (2, 3, 2)
_MOST_ELEMENTS = 2000


class Folded(nn.Module):
    """Calls a module on constants. An input joins each result, so that the program has one."""

    def __init__(self, module: Any, constants: tuple[Tensor, ...]) -> None:
        super().__init__()
        self.module = module
        self.constants = nn.ParameterList(nn.Parameter(each, False) for each in constants)

    def results(self) -> list[Tensor]:
        return [
            r for r in pytree.tree_leaves(self.module(*self.constants)) if isinstance(r, Tensor)
        ]

    def forward(self, *zeros: Tensor) -> list[Tensor]:
        pairs = zip(self.results(), zeros, strict=True)
        return [r.logical_or(zero) if r.dtype == torch.bool else r + zero for r, zero in pairs]


def _on_constants(row: Row) -> None:
    @case(name=f"constant_{row.name}", dtypes=[_dtype(row)], tags=["constant", *_FOLDERS])
    def build(dtype: torch.dtype) -> Case:
        plain = row.build(dtype, only="ordinary")
        module = Folded(plain.module, plain.example.calls[0])
        zeros = tuple(torch.zeros(1, dtype=result.dtype) for result in module.results())
        return Case(module.eval(), [Vector("ordinary", zeros)])


def _on_channels_last(row: Row) -> None:
    @case(name=f"channels_last_{row.name}", dtypes=[_dtype(row)], tags=["channels_last", *_LAYOUTS])
    def build(dtype: torch.dtype) -> Case:
        return row.build(dtype, only="ordinary")


def _dtype(row: Row) -> str:
    return "float32" if "float32" in row.dtypes else row.dtypes[0]


def _inputs(row: Row) -> list[Operand]:
    operands = (leaf for leaf in pytree.tree_leaves(row.arguments) if isinstance(leaf, Operand))
    return [operand for operand in operands if not isinstance(operand, Weight)]


def _as_image(operand: Operand, shape: tuple[int, ...]) -> Operand:
    """Those of that shape get leading axes until they have four, and the other layout."""
    if isinstance(operand, Weight | Given | Slots | ChannelsLast) or operand.shape != shape:
        return operand
    image = copy.copy(operand)
    image.shape = (*_LEADING_AXES[: 4 - len(shape)], *shape)
    image.count = math.prod(image.shape)
    return ChannelsLast(image)


def _with_images(row: Row) -> Row | None:
    """None if the operator takes no such tensors."""
    first = _inputs(row)[0]
    if not 2 <= len(first.shape) <= 4 or _as_image(first, first.shape) is first:
        return None
    # What these read depends on the layout, which a runtime is free to change.
    if "as_strided" in row.name or row.name.startswith("resize"):
        return None
    if len(first.shape) < 4 and any(fnmatchcase(row.name, each) for each in _OF_FIXED_RANK.split()):
        return None
    arguments = pytree.tree_map_only(
        Operand, lambda each: _as_image(each, first.shape), row.arguments
    )
    return replace(row, arguments=arguments)


def _rows() -> Iterator[Row]:
    for found in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{found.name}")
    for row in sorted(DECLARED, key=lambda row: row.tag):
        counts = [operand.count for operand in _inputs(row)]
        # A constant cannot be written to.
        if (
            "in_place" not in row.name
            and counts
            and min(counts) > 0
            and max(counts) <= _MOST_ELEMENTS
        ):
            yield row


def _declare_all() -> None:
    """For each function, its first row that allows it."""
    folded, laid_out = set(), set()
    for row in _rows():
        if row.function not in folded:
            folded.add(row.function)
            _on_constants(row)
        if row.function not in laid_out and (changed := _with_images(row)):
            laid_out.add(row.function)
            _on_channels_last(changed)


_declare_all()
