"""Quantised cases. torchao is slow to import, so that waits until one is built."""

import copy
import unittest
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from runparity import Case, Vector


def int8_weights(module: nn.Module, vectors: Sequence[Vector], within: str = "") -> Case:
    """Symmetric int8 with a scale for each output channel, in the parts named like `within`."""
    torchao = _torchao()
    config = torchao.IntxWeightOnlyConfig(weight_dtype=torch.int8, granularity=torchao.PerAxis(0))

    def is_chosen(part: nn.Module, name: str) -> bool:
        return isinstance(part, nn.Linear | nn.Conv2d | nn.Embedding) and within in name

    return _quantised(module, vectors, config, is_chosen)


def int4_weights_int8_activations(
    module: nn.Module, vectors: Sequence[Vector], group: int, scale_dtype: torch.dtype | None = None
) -> Case:
    """8da4w in every linear layer: activations by token, and weights by group of inputs."""
    torchao = _torchao()
    config = torchao.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4,  # type: ignore[attr-defined]
        weight_granularity=torchao.PerGroup(group),
        weight_scale_dtype=scale_dtype,
    )
    return _quantised(module, vectors, config, lambda part, _: isinstance(part, nn.Linear))


def _quantised(
    module: nn.Module,
    vectors: Sequence[Vector],
    config: object,
    is_chosen: Callable[[nn.Module, str], bool],
) -> Case:
    # torchao replaces weights and changes none, so the copy can share them.
    quantised = copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})
    _torchao().quantize_(quantised, config, is_chosen)
    return Case(quantised, vectors, unquantised=module)


def _torchao() -> Any:
    try:
        import torchao.quantization
    except ImportError:
        raise unittest.SkipTest("quantised cases need torchao: pip install torchao") from None
    return torchao.quantization
