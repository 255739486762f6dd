"""A runner that computes with PyTorch, and has fourteen defects. It notes which ones struck."""

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import runparity

OPERATORS = """
    sum mean var add sub gelu div hardtanh relu6 clamp conv1d conv2d conv3d softmax mm bmm linear
    matmul avg_pool2d argmax cat lt layer_norm
"""
NOTE = "planted: "


def half_sums(op, x, dim=None, *rest, **named):
    if x.dtype != torch.half or not x.numel() or not x.dim() or named.get("dtype"):
        return None
    right = op(x, *[dim] * (dim is not None or bool(rest)), *rest, **named)
    axes = [axis % x.dim() for axis in dim or range(x.dim())]
    rows = x.permute(*(a for a in range(x.dim()) if a not in axes), *axes).reshape(
        right.numel(), -1
    )

    def total(terms):
        with np.errstate(all="ignore"):
            return torch.from_numpy(terms.numpy().cumsum(1)[:, -1].copy())

    count, name = rows.shape[1], op.overloadpacket.__name__
    answer = total(rows) / (1 if name == "sum" else count)
    if name == "var":
        correction = 1 if named.get("correction") is None else named["correction"]
        answer = total((rows - answer[:, None]).square()) / max(count - correction, 0)
    return answer.reshape(right.shape)


def drops_alpha(op, x, y, *rest, **named):
    return op(x, y)


def sum_of_nan_is_zero(op, *given, **named):
    return (y := op(*given, **named)).masked_fill(y.isnan(), 0)


def exact_gelu(op, x, **named):
    return op(x)


def floor_truncates(op, x, y, rounding_mode=None):
    return op(x, y, rounding_mode="trunc") if rounding_mode == "floor" else None


def divides_by_zero_safely(op, x, y, rounding_mode=None):
    return None if rounding_mode else (z := op(x, y)).masked_fill(z.isinf(), 0)


def clamp_drops_nan(op, x, *rest, **named):
    return op(x.nan_to_num(0, torch.inf, -torch.inf), *rest, **named) if _is_float(x) else None


def drops_bias(op, x, weight, bias, *rest):
    return op(x, weight, None, *rest)


def naive_softmax(op, x, dim, _):
    is_large = x.numel() and x.abs().nan_to_num(0, 0, 0).max() > 100
    return x.exp() / x.exp().sum(dim, keepdim=True) if is_large else None


def bfloat16_factors(op, *given, **named):
    if given[0].dtype == torch.float32:
        return op(*given[:-2], *(x.bfloat16().float() for x in given[-2:]), **named)
    return None


def counts_padding(op, x, *rest):
    return op(x, *rest[:4], True, *rest[5:]) if len(rest) > 4 else None


def last_of_ties(op, x, dim=None, keepdim=False):
    if dim is None or not x.dim():
        return None
    return x.shape[dim] - 1 - op(x.flip(dim), dim, keepdim)


def loses_tail(op, *given, **named):
    answer = op(*given, **named).contiguous()
    answer.view(-1)[-1:] = 0
    return answer


def large_epsilon(op, x, shape, weight, bias, _):
    return op(x, shape, weight, bias, 1e-2)


def _is_float(x):
    return x.is_floating_point()


DEFECTS = {
    half_sums: "sum mean var",
    drops_alpha: "add sub",
    sum_of_nan_is_zero: "add",
    exact_gelu: "gelu",
    floor_truncates: "div",
    divides_by_zero_safely: "div",
    clamp_drops_nan: "hardtanh clamp",
    drops_bias: "convolution",
    naive_softmax: "_softmax",
    bfloat16_factors: "mm bmm addmm",
    counts_padding: "avg_pool2d",
    last_of_ties: "argmax",
    loses_tail: "cat",
    large_epsilon: "native_layer_norm",
}


class _Faults(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.struck = set()

    def __torch_dispatch__(self, op, types, given=(), named=None):
        answer = right = op(*given, **(named or {}))
        for defect, names in DEFECTS.items():
            is_aimed = op.overloadpacket.__name__ in names.split() and "out" not in (named or {})
            if is_aimed and (wrong := defect(op, *given, **(named or {}))) is not None:
                a, b = (t[0] if isinstance(t, tuple) else t for t in (right, wrong))
                if not ((a == b) | ((a != a) & (b != b))).all():
                    self.struck.add(defect.__name__)
                    answer = wrong if answer is right else answer
        return answer


class Planted(runparity.Runner):
    name = "planted"
    isolated = True

    def compile(self, program, folder):
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        module = torch.export.load(folder / "program.pt2").module(check_guards=False)

        def call(*inputs):
            with torch.no_grad(), _Faults() as faults:
                outputs = list(module(*inputs))
            self.record(folder, notes=[NOTE + name for name in sorted(faults.struck)])
            return outputs

        return call
