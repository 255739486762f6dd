"""Float weights that a runner can compress after conversion without changing them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ._rows import Batches


@dataclass(frozen=True)
class Lossless:
    """Rounds each matrix to the integers up to `largest`, times a power of two.

    A symmetric quantiser finds that scale again, in fp16 too, if each channel reaches `largest`.
    """

    name: str
    largest: int
    tags: Sequence[str]
    # Unequal scales show a quantiser that takes the wrong axis, but they multiply the values.
    scales: int = 1

    def quantise(self, model: nn.Module, batches: Batches, operators: Sequence[str]) -> nn.Module:
        rounded = copy.deepcopy(model)
        with torch.no_grad():
            for weight in rounded.parameters():
                if weight.dim() > 1:
                    weight.copy_(self._on_grid(weight.flatten(1)).view_as(weight))
        return rounded

    def _on_grid(self, rows: Tensor) -> Tensor:
        _, exponent = torch.frexp(rows.abs().max() / self.largest)
        steps = [2.0 ** (int(exponent) - 1 - row % self.scales) for row in range(len(rows))]
        codes = (rows / rows.abs().amax(1, keepdim=True) * self.largest).round()
        # Adding zero turns -0 into 0, which would otherwise be one more value.
        return codes * torch.tensor(steps)[:, None] + 0.0


INT8_GRID = Lossless("int8_grid", 127, ("lossless", "lossless_int8"), scales=2)
INT4_GRID = Lossless("int4_grid", 7, ("lossless", "lossless_int4", "lossless_palette"))
