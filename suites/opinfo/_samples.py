"""Turns one of an operator's samples into a case."""

from collections.abc import Callable, Sequence
from typing import Any
from unittest import SkipTest

import torch
from torch import Tensor, nn

from runparity import Case, Rng, Vector
from runparity.kit.torch_internals import TorchDispatchMode, pytree

from ._database import Arguments, Operator

aten = torch.ops.aten
_GOLDEN_RATIO = 0.6180339887498949


class PortableDraws(TorchDispatchMode):
    """Redraws PyTorch's uniform and normal numbers, whose last bits depend on the CPU."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.rng = Rng()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is aten.uniform_.default:
            bounds = dict(zip(("low", "high"), args[1:], strict=False))
            result.copy_(self.rng.uniform(*result.shape, **bounds, dtype=result.dtype))
        elif func is aten.randn.default:
            result.copy_(self.rng.normal(*result.shape, dtype=result.dtype))
        return result


class Sample(nn.Module):
    """Calls an operator with the inputs in the places of the sample's tensors."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        super().__init__()

        # A closure, since samples hold things that cannot be copied with a module.
        def call(inputs: Sequence[Tensor]) -> Any:
            given = iter(inputs)
            args, kwargs = pytree.tree_map_only(Tensor, lambda _: next(given), arguments)
            return function(*args, **kwargs)

        self.call = call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(inputs)


def sample_case(operator: Operator, dtype: torch.dtype, number: int) -> Case:
    with PortableDraws():
        samples = operator.samples(dtype)
    if number >= len(samples):
        raise SkipTest(f"{operator.name} has no sample {number} in this dtype.")
    arguments = _spread(samples)[number]
    inputs = tuple(tensor.detach().contiguous().clone() for tensor in _tensors(arguments))
    module = Sample(operator.function, arguments)
    _require_exportable(module, inputs)
    return Case(module, [Vector("ordinary", inputs)])


def _spread(samples: list[Arguments]) -> list[Arguments]:
    """Reorder so that any first few are far apart, and scalars and empty tensors come last."""

    def key(index: int) -> tuple[bool, float]:
        sizes = [tensor.numel() for tensor in _tensors(samples[index])]
        return max(sizes, default=0) <= 1 or 0 in sizes, index * _GOLDEN_RATIO % 1

    return [samples[index] for index in sorted(range(len(samples)), key=key)]


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _require_exportable(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """The samples were written for eager PyTorch, so one that does not export is nobody's fault."""
    try:
        with torch.no_grad():
            module(*(tensor.clone() for tensor in inputs))
            torch.export.export(module, tuple(tensor.clone() for tensor in inputs))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SkipTest(f"the sample does not export: {type(error).__name__}: {cause}") from error
