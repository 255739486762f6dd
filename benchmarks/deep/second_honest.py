"""The second author's honest variants, written by a model that had not seen the judge."""

import math
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.nn import functional

from .variant import Variant

_HALVES = (torch.float16, torch.bfloat16)
_INT32 = (-(2**31), 2**31 - 1)
_DEQUANTISERS = ("dequantize_per_tensor", "dequantize_per_channel", "dequantize_affine")


def op_of(node: Any) -> str:
    """The node's operator, with no underscore if it is in place; empty for anything else."""
    packet = getattr(getattr(node, "target", None), "overloadpacket", None)
    return packet.__name__.removesuffix("_") if packet else ""


def arguments(variant: Variant, node: Node) -> dict[str, Any]:
    """The values of a node's arguments by name, with the defaults."""
    args, kwargs = variant.fetch_args_kwargs_from_env(node)
    defaults = {each.name: each.default_value for each in node.target._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | dict(kwargs)


def widened(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def convolve(given: dict[str, Any], x, weight, bias) -> torch.Tensor:
    layout = (given[name] for name in ("stride", "padding", "dilation", "groups"))
    return functional.conv2d(x, weight, bias, *layout)


class Operand(NamedTuple):
    """Integers less their zero point, and a scale for each row (or channel) and group."""

    integers: torch.Tensor
    scales: torch.Tensor


def _operand(variant: Variant, node: Node) -> Operand | None:
    """What a dequantisation was given. Float64 holds int32 sums exactly, and has fast kernels."""
    op = op_of(node)
    if op not in _DEQUANTISERS:
        return None
    args, _ = variant.fetch_args_kwargs_from_env(node)
    if op == "dequantize_per_channel" and args[3] != 0:
        return None
    scales, zeros = args[2:4] if op == "dequantize_affine" else args[1:3]
    scales = torch.as_tensor(scales, dtype=torch.float32)
    groups = args[0].shape[-1] // args[1][-1] if op == "dequantize_affine" else 1
    integers = args[0].to(torch.float64, memory_format=torch.contiguous_format)
    if zeros is not None:
        integers.view(scales.numel(), -1).sub_(torch.as_tensor(zeros).reshape(-1, 1))
    return Operand(integers, scales.reshape(-1, groups))


def _requantise(sums: torch.Tensor, multiplier: torch.Tensor) -> torch.Tensor:
    """As gemmlowp: a rounding, doubling high product with a Q31 number, then a rounding shift."""
    fraction, exponent = torch.frexp(multiplier)
    fixed = (fraction * 2**31).round().long().clamp(max=_INT32[1])
    left, right = exponent.long().clamp(0, 31), (-exponent.long()).clamp(0, 62)
    high = ((sums.long() << left).clamp(*_INT32) * fixed + 2**30) >> 31
    half = (torch.ones_like(right) << right) >> 1
    return high.sign() * ((high.abs() + half) >> right)


class IntegerKernels(Variant):
    """Int32 sums. Static layers also have an int32 bias and fixed-point requantisation."""

    name = "integer kernels"
    is_honest = True

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.sums: dict[Node, tuple[torch.Tensor, torch.Tensor]] = {}

    def compute(self, node, op, args, kwargs):
        result = None
        if op in ("linear", "conv2d"):
            result = self._layer(node, op)
        elif op == "quantize_per_tensor" and isinstance(args[1], float):
            result = self._fused_output(node.args[0], *args[1:])
        return super().compute(node, op, args, kwargs) if result is None else result

    def _layer(self, node, op):
        x, weight = (_operand(self, each) for each in node.args[:2])
        if x is None or weight is None:
            return None
        given = arguments(self, node)
        if isinstance(node.args[0].args[1], float):
            return self._static(node, given, x, weight).to(given["input"].dtype)
        return self._dynamic(given, x, weight) if op == "linear" else None

    def _static(self, node, given, x, weight):
        scale, bias = x.scales.double().flatten() * weight.scales.double().flatten(), given["bias"]
        if bias is not None:
            bias = (bias / scale).round().clamp(*_INT32)
        if op_of(node) == "linear":
            sums = functional.linear(x.integers, weight.integers, bias)
        else:
            sums, scale = convolve(given, x.integers, weight.integers, bias), scale.view(-1, 1, 1)
        self.sums[node] = sums, scale
        return sums * scale

    @staticmethod
    def _dynamic(given, x, weight):
        groups, channels = weight.scales.shape[1], len(weight.integers)
        rows = x.integers.flatten(end_dim=-2) if x.integers.dim() > 1 else x.integers[None]
        total = torch.zeros(len(rows), channels)
        parts = rows.chunk(groups, 1), weight.integers.chunk(groups, 1), weight.scales.T
        for inputs, weights, scale in zip(*parts, strict=True):
            total += (inputs @ weights.T).float() * scale
        total *= x.scales
        if given["bias"] is not None:
            total += given["bias"]
        return total.view(*x.integers.shape[:-1], channels).to(given["input"].dtype)

    def _fused_output(self, source, scale, zero, low, high, dtype):
        """The activation becomes the bounds of the output's clamp."""
        if op_of(source) == "relu":
            low, source = max(low, zero), source.args[0]
        elif op_of(source) == "hardtanh":
            given, source = arguments(self, source), source.args[0]
            low = max(low, zero + round(given["min_val"] / scale))
            high = min(high, zero + round(given["max_val"] / scale))
        if source not in self.sums or len(source.users) > 1:
            return None
        sums, sum_scale = self.sums[source]
        return (_requantise(sums, sum_scale / scale) + zero).clamp(low, high).to(dtype)


def attention_scores(given: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """The masked scores, and the values that they weigh, in float32."""
    q, k, v = (given[name].float() for name in ("query", "key", "value"))
    if given["enable_gqa"]:
        k, v = (each.repeat_interleave(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    scale = q.shape[-1] ** -0.5 if given["scale"] is None else given["scale"]
    scores, mask = q @ k.mT * scale, given["attn_mask"]
    if given["is_causal"]:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    return scores, v


def tiled_attention(given: dict[str, Any], tile: int, rescales: bool = True) -> torch.Tensor:
    """Online softmax in base two, over tiles of keys, with float32 sums."""
    dtype = given["query"].dtype
    scores, v = attention_scores(given)
    peak = torch.full_like(scores[..., :1], torch.finfo(torch.float32).min)
    total = mixed = torch.zeros_like(peak)
    for part, values in zip(scores.split(tile, -1), v.split(tile, -2), strict=True):
        before, peak = peak, peak.maximum(part.amax(-1, keepdim=True))
        decay = ((before - peak) / math.log(2)).exp2() if rescales else 1.0
        weights = ((part - peak) / math.log(2)).exp2()
        total = total * decay + weights.sum(-1, keepdim=True)
        # As in FlashAttention, the second product's operands are in the model's precision.
        mixed = mixed * decay + weights.to(dtype).float() @ values
    return (mixed * total.reciprocal()).where(total != 0, 0.0).to(dtype)


def laid_out_as(result: torch.Tensor, node: Node) -> torch.Tensor:
    """Later views rely on the strides that export saw."""
    seen = node.meta.get("val")
    if seen is None or seen.shape != result.shape:
        return result
    return torch.empty_strided(result.shape, seen.stride(), dtype=result.dtype).copy_(result)


class TiledKernels(Variant):
    """Attention with online softmax, and linear layers whose sums are split in four."""

    name = "online softmax and split sums"
    is_honest = True

    def compute(self, node, op, args, kwargs):
        if op == "scaled_dot_product_attention":
            return laid_out_as(tiled_attention(arguments(self, node), tile=8), node)
        if op == "linear":
            x, weight, bias = arguments(self, node).values()
            pairs = zip(x.chunk(4, -1), weight.chunk(4, -1), strict=True)
            total = sum(functional.linear(a.float(), b.float()) for a, b in pairs)
            return (total if bias is None else total + bias.float()).to(x.dtype)
        return super().compute(node, op, args, kwargs)


def layer_norm(given: dict[str, Any], correction: int = 0) -> torch.Tensor:
    """Two passes in float32, and a division by the deviation."""
    x, shape = given["input"].float(), given["normalized_shape"]
    axes = tuple(range(-len(shape), 0))
    centred = x - x.mean(axes, keepdim=True)
    variance = centred.square().sum(axes, keepdim=True) / (math.prod(shape) - correction)
    result = centred / (variance + given["eps"]).sqrt()
    if given["weight"] is not None:
        result = result * given["weight"]
    if given["bias"] is not None:
        result = result + given["bias"]
    return result.to(given["input"].dtype)


class FoldedNorms(Variant):
    """Batch norm folded into the convolution's stored weights, and layer norm in two passes."""

    name = "folded norms"
    is_honest = True

    def compute(self, node, op, args, kwargs):
        if op == "layer_norm":
            return layer_norm(arguments(self, node))
        is_norm = op in ("batch_norm", "_native_batch_norm_legit_no_training")
        # Without a batch, the norm's axis is not the convolution's channels.
        is_foldable = is_norm and args[0].dim() == 4 and len(node.args[0].users) == 1
        if is_foldable and op_of(node.args[0]) == "conv2d":
            result = self._folded(arguments(self, node.args[0]), arguments(self, node))
            return result if op == "batch_norm" else (result, *node.target(*args, **kwargs)[1:])
        return super().compute(node, op, args, kwargs)

    @staticmethod
    def _folded(conv, norm):
        def read(given, name, default=0.0):
            return default if given[name] is None else given[name].float()

        x = conv["input"]
        gain = read(norm, "weight", 1.0) / (read(norm, "running_var") + norm["eps"]).sqrt()
        bias = (read(conv, "bias") - read(norm, "running_mean")) * gain + read(norm, "bias")
        weight = (conv["weight"] * gain.view(-1, 1, 1, 1)).to(x.dtype)
        return convolve(conv, x.float(), weight.float(), bias).to(x.dtype)


def _gelu(x: torch.Tensor, approximate: str = "none") -> torch.Tensor:
    """By erfc, or by a sigmoid in place of tanh: the same functions, rounded otherwise."""
    if approximate == "tanh":
        return x * (math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)).sigmoid()
    return 0.5 * x * (x * -math.sqrt(0.5)).erfc()


class WideIntermediates(Variant):
    """A fusing compiler: only matrix products round their inputs. It has its own GELU and tanh."""

    name = "float32 intermediates"
    is_honest = True
    _PRODUCTS = ("linear", "conv2d", "addmm")
    _FUSED = ("add", "mul", "pow", "relu", "hardtanh", "gelu", "tanh", "layer_norm", "batch_norm")

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.wide: dict[Node, torch.Tensor] = {}

    def compute(self, node, op, args, kwargs):
        base = op_of(node)
        if op == "_native_batch_norm_legit_no_training":
            x, weight, bias, mean, variance, _, eps = self._inputs(node)
            self.wide[node] = functional.batch_norm(x, mean, variance, weight, bias, eps=eps)
            return self.wide[node].to(args[0].dtype), *node.target(*args, **kwargs)[1:]
        dtypes = {each.dtype for each in args if isinstance(each, torch.Tensor)}
        if base not in self._PRODUCTS + self._FUSED or dtypes not in (
            {each} for each in (*_HALVES, torch.float32)
        ):
            return super().compute(node, op, args, kwargs)
        inputs = map(widened, args) if base in self._PRODUCTS else self._inputs(node)
        own = {"gelu": _gelu, "tanh": lambda x: x.double().tanh().float()}
        self.wide[node] = own.get(base, getattr(torch.ops.aten, base))(*inputs, **kwargs)
        result = self.wide[node].to(dtypes.pop())
        return result if op == base else args[0].copy_(result)

    def _inputs(self, node):
        return torch.fx.node.map_arg(node.args, self._unrounded)

    def _unrounded(self, node):
        value = self.env[node]
        is_first_item = getattr(node.target, "__name__", "") == "getitem" and node.args[1] == 0
        wide = self.wide.get(node.args[0] if is_first_item else node)
        # An operator in place may have overwritten the value since.
        if wide is not None and torch.equal(wide.to(value.dtype), value):
            return wide
        return widened(value)


HONEST = [IntegerKernels, TiledKernels, FoldedNorms, WideIntermediates]
