"""Variants that were written together with the judge."""

import torch

from .variant import Variant

_WEIGHTED = dict.fromkeys(("linear", "conv1d", "conv2d", "conv_transpose1d"), (0, 1, 2))
_WEIGHTED["addmm"] = (1, 2, 0)
_ROUNDING = {*_WEIGHTED, "layer_norm", "batch_norm", "gelu", "scaled_dot_product_attention"}


def _widened(args, dtype):
    return [a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a for a in args]


def _operands(op, args):
    """The activation, the weight and the bias."""
    return [args[index] if index < len(args) else None for index in _WEIGHTED[op]]


def _product(node, op, args, kwargs, x, weight, bias):
    """In float32, on other operands."""
    given = [*args, None, None][: max(len(args), 3)]
    for index, operand in zip(_WEIGHTED[op], (x, weight, bias), strict=True):
        given[index] = operand
    if op == "addmm" and bias is None:
        return x.float() @ weight.float()
    return node.target(*_widened(given, torch.float32), **kwargs)


def _blocks(node, op, args, kwargs, size):
    """The products of `size` input channels at a time, without the bias."""
    x, weight, _ = _operands(op, args)
    axes = {"linear": (-1, 1), "addmm": (-1, 0), "conv_transpose1d": (1, 0)}.get(op, (1, 1))
    if x.shape[axes[0]] != weight.shape[axes[1]]:
        return [_product(node, op, args, kwargs, x, weight, None)]
    pairs = zip(x.split(size, axes[0]), weight.split(size, axes[1]), strict=True)
    return (_product(node, op, args, kwargs, *pair, None) for pair in pairs)


def _bias_of(op, args):
    _, weight, bias = _operands(op, args)
    spatial = weight.dim() - 2 if op.startswith("conv") else 0
    return torch.zeros(()) if bias is None else bias.float()[(..., *[None] * spatial)]


class Wide(Variant):
    name, is_honest = "each operator in float64, rounded once", True

    def compute(self, node, op, args, kwargs):
        if op not in _ROUNDING:
            return node.target(*args, **kwargs)
        return node.target(*_widened(args, torch.float64), **kwargs).to(node.meta["val"].dtype)


class Blocked(Variant):
    name, is_honest = "sums in blocks of 32, starting from the bias", True

    def compute(self, node, op, args, kwargs):
        if op not in _WEIGHTED or kwargs.get("beta", 1) != 1 or kwargs.get("alpha", 1) != 1:
            return node.target(*args, **kwargs)
        total = sum(_blocks(node, op, args, kwargs, 32), _bias_of(op, args))
        return total.to(node.meta["val"].dtype)


class Dividing(Variant):
    name, is_honest = "quantisers divide by the scale, and ties go away from zero", True

    def compute(self, node, op, args, kwargs):
        if op == "quantize_per_tensor":
            x, scale, zero, least, most, dtype = args
        elif op == "quantize_affine":
            x, _, scale, zero, dtype, least, most = args
            scale, zero = (t.reshape(*x.shape[:-1], 1) for t in (scale, zero))
        else:
            return node.target(*args, **kwargs)
        steps = (x.float() / torch.as_tensor(scale).float()).double()
        return (steps.sign() * (steps.abs() + 0.5).floor() + zero).clamp(least, most).to(dtype)


class DroppedBias(Variant):
    name = "a dropped bias"

    def compute(self, node, op, args, kwargs):
        if op in _WEIGHTED:
            x, weight, bias = _operands(op, args)
            if bias is not None and bias.any() and self.plants(weight):
                return _product(node, op, args, kwargs, x, weight, None).to(x.dtype)
        return node.target(*args, **kwargs)


class LostTail(Variant):
    name = "the last input channel is lost"

    def compute(self, node, op, args, kwargs):
        if op in _WEIGHTED and self.plants((operands := _operands(op, args))[1]):
            x = operands[0].clone()
            x.select(1 if op.startswith("conv") else -1, -1).zero_()
            return _product(node, op, args, kwargs, x, *operands[1:]).to(x.dtype)
        return node.target(*args, **kwargs)


class HalfAccumulator(Variant):
    name = "a half-precision accumulator"

    def compute(self, node, op, args, kwargs):
        if op in _WEIGHTED:
            x, weight, _ = _operands(op, args)
            channels = x.shape[1 if op.startswith("conv") else -1]
            # The largest layers would take minutes.
            if channels >= 64 and weight.numel() < 2**22 and self.plants(weight):
                half = torch.bfloat16 if x.dtype == torch.bfloat16 else torch.float16
                total = _bias_of(op, args).to(half)
                for block in _blocks(node, op, args, kwargs, max(1, channels // 128)):
                    total = (total.float() + block).to(half)
                return total.to(x.dtype)
        return node.target(*args, **kwargs)


class TowardsZero(Variant):
    name = "rounding towards zero"

    def compute(self, node, op, args, kwargs):
        if op == "quantize_per_tensor" and isinstance(args[1], float) and self.plants(args[1]):
            x, scale, zero, least, most, dtype = args
            return ((x / scale).trunc() + zero).clamp(least, most).to(dtype)
        if op in _WEIGHTED and args[1].element_size() == 2:
            operands = _operands(op, args)
            if self.plants(operands[1]):
                exact = _product(node, op, args, kwargs, *operands)
                nearest = exact.to(args[1].dtype)
                smaller = torch.nextafter(nearest, torch.zeros_like(nearest))
                return torch.where(nearest.abs() > exact.abs(), smaller, nearest)
        return node.target(*args, **kwargs)


class WrongZeroPoint(Variant):
    name = "the zero point of an activation is off by one"

    def compute(self, node, op, args, kwargs):
        if op in _WEIGHTED:
            x, weight, bias = _operands(op, args)
            source = node.args[_WEIGHTED[op][0]]
            if "dequantize" in str(source.target) and self.plants(weight):
                scale = source.args[2 if "affine" in str(source.target) else 1]
                scale = torch.as_tensor(self.env.get(scale, scale)).float()
                step = scale.reshape(*x.shape[:-1], 1) if scale.numel() > 1 else scale
                return _product(node, op, args, kwargs, x + step, weight, bias).to(x.dtype)
        return node.target(*args, **kwargs)


class StaleCache(Variant):
    name = "a stale cache: a call's writes are lost after it"

    def __call__(self, *inputs):
        before = [buffer.clone() for buffer in self.buffers]
        outputs = super().__call__(*inputs)
        for number, (buffer, old) in enumerate(zip(self.buffers, before, strict=True)):
            if not torch.equal(buffer, old) and self.plants(number):
                buffer.copy_(old)
        return outputs


VARIANTS = [
    *(Wide, Blocked, Dividing),
    *(DroppedBias, LostTail, HalfAccumulator, TowardsZero, WrongZeroPoint, StaleCache),
]
