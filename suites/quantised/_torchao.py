"""torchao's `quantize_`, as ExecuTorch's language models use it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from ._rows import Batches, NotQuantised, needed

_LAYERS = {"linear": nn.Linear, "embedding": nn.Embedding}


@dataclass(frozen=True)
class Torchao:
    """Weights of `bits` bits, with a scale for each `group` of inputs or else for each row.

    With `dynamic`, linear layers also quantise their inputs to int8, token by token.
    """

    name: str
    bits: int
    group: int | None = None
    dynamic: bool = False

    @property
    def tags(self) -> Sequence[str]:
        activations = "dynamic" if self.dynamic else "weight_only"
        return ("torchao", activations, "by_group" if self.group else "by_channel")

    def quantise(self, model: nn.Module, batches: Batches, operators: Sequence[str]) -> nn.Module:
        torchao = needed("torchao.quantization")
        quantised = copy.deepcopy(model)
        dtype = getattr(torch, f"int{self.bits}")
        granularity = torchao.PerGroup(self.group) if self.group else torchao.PerAxis(0)
        for operator in operators:
            if self.dynamic and operator == "linear":
                config = torchao.Int8DynamicActivationIntxWeightConfig(
                    weight_dtype=dtype, weight_granularity=granularity
                )
            else:
                config = torchao.IntxWeightOnlyConfig(weight_dtype=dtype, granularity=granularity)
            layers = [part for part in quantised.modules() if isinstance(part, _LAYERS[operator])]
            torchao.quantize_(quantised, config, lambda part, _, chosen=layers: part in chosen)
            if not layers or not all(hasattr(layer.weight, "qdata") for layer in layers):
                raise NotQuantised(f"torchao did not quantise every {operator}")
        return quantised


DA8W4 = Torchao("8da4w", bits=4, group=32, dynamic=True)
DA8W4_CHANNEL = Torchao("8da4w_channel", bits=4, dynamic=True)
DA8W8 = Torchao("8da8w", bits=8, dynamic=True)
W8 = Torchao("8w", bits=8)
W8_GROUP = Torchao("8w_group", bits=8, group=32)
W4 = Torchao("4w", bits=4, group=32)
