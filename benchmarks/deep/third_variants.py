"""Variants that were written to referee between two judges, without reading either."""

import torch
from torch.nn import functional

from .second_honest import arguments, attention_scores, laid_out_as
from .variant import Variant


class InOrderAttention(Variant):
    """As portable kernels do. Where the terms are nearly equal, the roundings all lean one way."""

    name = "attention adds strictly in order"
    is_honest = True

    def compute(self, node, op, args, kwargs):
        if op != "scaled_dot_product_attention":
            return super().compute(node, op, args, kwargs)
        scores, values = attention_scores(arguments(self, node))
        # Keys first, and a loop over them: `cumsum` keeps its total in float64.
        weights = (scores - scores.amax(-1, keepdim=True)).exp_().movedim(-1, 0).contiguous()
        total = sum(weights)
        mixed = torch.zeros(*total.shape, values.shape[-1])
        for weight, value in zip(weights, values.unbind(-2), strict=True):
            mixed.addcmul_((weight / total)[..., None], value[..., None, :])
        return laid_out_as(mixed.to(args[0].dtype), node)


class TanhGelu(Variant):
    """The two are up to 0.0005 apart."""

    name = "tanh GELU for erf GELU"

    def compute(self, node, op, args, kwargs):
        if op == "gelu" and kwargs.get("approximate", "none") == "none" and self.plants(0):
            return functional.gelu(args[0], approximate="tanh")
        return super().compute(node, op, args, kwargs)


class OtherSlope(Variant):
    name = "another slope of leaky ReLU (10% off)"

    def compute(self, node, op, args, kwargs):
        if op == "leaky_relu":
            x, slope = arguments(self, node).values()
            if self.plants(slope):
                return functional.leaky_relu(x, 1.1 * slope)
        return super().compute(node, op, args, kwargs)


class OnOneInput(Variant):
    """Stands for a fault that depends on the data. Its mark is a product's activation."""

    name = "a product is 10% too large on the last vector"
    strikes_last_vector = True

    def compute(self, node, op, args, kwargs):
        result = super().compute(node, op, args, kwargs)
        place = {"linear": 0, "conv1d": 0, "conv2d": 0, "addmm": 1}.get(op)
        return 1.1 * result if place is not None and self.plants(args[place]) else result


VARIANTS = [InOrderAttention, TanhGelu, OtherSlope, OnOneInput]
