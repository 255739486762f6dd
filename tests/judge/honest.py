"""Honest ways to compute a function that share no kernel with eager PyTorch's."""

import torch
from calibration.problems import in_order, widened
from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class CorrectlyRounded(TorchDispatchMode):
    """Each operator works in float64, and rounds its results once."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        usual = operator(*args, **(kwargs or {}))
        if operator.is_view or operator._schema.is_mutable:
            return usual
        args, kwargs = pytree.tree_map(_in_float64, (args, kwargs or {}))
        return pytree.tree_map(_rounded_like, operator(*args, **kwargs), usual)


class StepByStep(TorchDispatchMode):
    """Fused operators are taken apart, and sums are added from left to right."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operator in _IN_ORDER and args[0].is_floating_point():
            return _IN_ORDER[operator](*args, **kwargs)
        if operator.overloadpacket in _FUSED:
            with self:
                return decomposition_table[operator](*args, **kwargs)
        return operator(*args, **kwargs)


def _in_float64(value):
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def _rounded_like(wide, usual):
    return torch.empty_like(usual).copy_(wide) if torch.is_tensor(usual) else usual


def _sum(x, dim=None, keepdim=False, *, dtype=None):
    axes = sorted(axis % x.dim() for axis in dim or range(x.dim()))
    terms = x.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes))
    like = x.sum(axes, keepdim, dtype=dtype)
    return in_order(terms).reshape(like.shape).to(like.dtype)


def _cumsum(x, dim, *, dtype=None):
    return torch.from_numpy(widened(x).numpy().cumsum(dim)).to(dtype or x.dtype)


def _matmul(a, b):
    return in_order(widened(a).unsqueeze(-2) * widened(b).mT.unsqueeze(-3)).to(a.dtype)


_IN_ORDER = {
    aten.sum.default: _sum,
    aten.sum.dim_IntList: _sum,
    aten.cumsum.default: _cumsum,
    aten.mm.default: _matmul,
    aten.bmm.default: _matmul,
}
_FUSED = {
    *(aten._softmax, aten._log_softmax, aten.logsumexp, aten.native_layer_norm),
    *(aten.native_group_norm, aten.native_batch_norm, aten.addmm, aten.addcmul, aten.lerp),
    *(aten.gelu, aten.silu, aten.sigmoid, aten.glu, aten.upsample_bilinear2d, aten.grid_sampler_2d),
}
