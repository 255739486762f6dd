"""The second author's variants, written by a model that had not seen the judge.

The faults are here, and the honest variants in `second_honest`.
"""

import torch
from torch.nn import functional

from .second_honest import (
    HONEST,
    arguments,
    convolve,
    laid_out_as,
    layer_norm,
    op_of,
    tiled_attention,
    widened,
)
from .variant import Variant


class _WeightScaleFault(Variant):
    """A layer's weights are dequantised wrongly. The layer is known by its scales."""

    def compute(self, node, op, args, kwargs):
        source = node.args[1] if op in ("linear", "conv2d") else None
        place = {"dequantize_per_channel": 1, "dequantize_affine": 2}.get(op_of(source))
        if place:
            scales = self.env[source.args[place]]
            if self.plants(scales):
                scales = scales.reshape(len(args[1]), -1).float()
                # By output channel, group and element.
                weight = args[1].reshape(*scales.shape, -1)
                used = self.wrong_scales(scales[..., None], args[1].shape)
                weight = (weight / scales[..., None] * used).reshape(args[1].shape)
                args = (args[0], weight.to(args[1].dtype), *args[2:])
        return super().compute(node, op, args, kwargs)

    def wrong_scales(self, scales: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        raise NotImplementedError


class WrongScaleAxis(_WeightScaleFault):
    """Scales run along the inputs of a square matrix; elsewhere they are one channel late."""

    name = "wrong scale axis"

    def wrong_scales(self, scales, shape):
        is_square = scales.numel() == shape[0] == shape[1:].numel()
        return scales.reshape(1, 1, -1) if is_square else scales.roll(1, 0)


class TruncatedScales(_WeightScaleFault):
    """Packing keeps the upper half of each float32 scale, which loses up to 0.8% of it."""

    name = "weight scales cut to 16 bits"

    def wrong_scales(self, scales, shape):
        return (scales.view(torch.int32) & -(2**16)).view(torch.float32)


class PaddingReadsPreviousRow(Variant):
    """With no bounds check on the left, the padding is the end of the row above."""

    name = "left padding reads the previous row"

    def compute(self, node, op, args, kwargs):
        given = arguments(self, node) if op == "conv2d" else {}
        padding = given.get("padding", "")
        if isinstance(padding, str) or not padding[-1] or not self.plants(args[1]):
            return super().compute(node, op, args, kwargs)
        x, width = args[0].float(), padding[-1]
        padded = functional.pad(x, (width, width))
        count = min(width, x.shape[-1])
        padded[..., 1:, width - count : width] = x[..., :-1, -count:]
        given["padding"] = (padding[0], 0)
        return convolve(given, padded, args[1].float(), widened(given["bias"])).to(args[0].dtype)


class SwappedLastChannels(Variant):
    """The store of a matrix product's last tile exchanges its last two columns."""

    name = "last two output channels swapped"

    def compute(self, node, op, args, kwargs):
        result = super().compute(node, op, args, kwargs)
        place = {"linear": 1, "addmm": 2}.get(op)
        if place and result.shape[-1] > 1 and self.plants(args[place]):
            result[..., -2:] = result[..., -2:].flip(-1)
        return result


class SampleVariance(Variant):
    """Layer norm divides by one less than the width, as a library's `var` does by default."""

    name = "layer norm with sample variance"

    def compute(self, node, op, args, kwargs):
        if op == "layer_norm":
            given = arguments(self, node)
            if self.plants(0 if given["weight"] is None else given["weight"]):
                return layer_norm(given, correction=1)
        return super().compute(node, op, args, kwargs)


class QuickGelu(Variant):
    """A rewrite takes GELU for CLIP's QuickGELU, which is up to 0.02 away."""

    name = "GELU lowered to QuickGELU"

    def compute(self, node, op, args, kwargs):
        if op == "gelu" and self.plants(0):
            x = args[0].float()
            return (x * (1.702 * x).sigmoid()).to(args[0].dtype)
        return super().compute(node, op, args, kwargs)


class SoftmaxNotRescaled(Variant):
    """Online softmax leaves its earlier sums as they are when a later tile raises the maximum."""

    name = "online softmax without rescaling"
    _TILE = 8

    def compute(self, node, op, args, kwargs):
        has_tiles = op == "scaled_dot_product_attention" and args[1].shape[-2] > self._TILE
        if has_tiles and self.plants(0):
            result = tiled_attention(arguments(self, node), self._TILE, rescales=False)
            return laid_out_as(result, node)
        return super().compute(node, op, args, kwargs)


VARIANTS: list[type[Variant]] = [
    *HONEST,
    WrongScaleAxis,
    TruncatedScales,
    PaddingReadsPreviousRow,
    SwappedLastChannels,
    SampleVariance,
    QuickGelu,
    SoftmaxNotRescaled,
]
