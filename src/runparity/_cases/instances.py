"""Copies of a case's module, so that no vector inherits the state that another has left."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import torch

from runparity._base.tensors import digest_of

_SHARED_PARAMETER_ELEMENTS = 2**18
_Module = TypeVar("_Module", bound=torch.nn.Module)


def fresh_copy(module: _Module) -> _Module:
    """Large weights are shared with it, since modules only read them."""
    shared: dict[int, Any] = {
        id(weight): torch.nn.Parameter(weight.detach(), weight.requires_grad)
        for weight in module.parameters()
        if type(weight) is torch.nn.Parameter and weight.numel() > _SHARED_PARAMETER_ELEMENTS
    }
    # deepcopy refuses a tensor that autograd computed, such as weight_norm's.
    for value in (value for part in module.modules() for value in vars(part).values()):
        if isinstance(value, torch.Tensor) and not value.is_leaf:
            shared[id(value)] = value.detach().clone()
    return copy.deepcopy(module, shared)


def with_rounded_weights(make: Callable[[], torch.nn.Module], dtype: str) -> torch.nn.Module:
    module = fresh_copy(make())
    for weight in (weight for weight in module.parameters() if weight.is_floating_point()):
        weight.data = weight.data.to(getattr(torch, dtype)).to(weight.dtype)
    return module


def weights_of(model: object) -> list[torch.Tensor]:
    owner = getattr(model, "__self__", model)
    return list(owner.parameters()) if isinstance(owner, torch.nn.Module) else []


def state_in(module: torch.nn.Module) -> list[object]:
    """It differs after a call that has changed a buffer or an attribute."""
    return [fact for part in module.modules() for fact in _facts(vars(part))]


def _facts(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        yield len(value)
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _facts(item)
    elif type(value) is torch.Tensor and value.layout == torch.strided:
        # Batch norm changes its statistics, and not their version.
        yield id(value), value._version, digest_of([value])
    else:
        yield id(value)
