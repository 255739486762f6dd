"""What part each of PyTorch's operators plays, and the smaller steps that a file may take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from runparity._base.torch_internals import pytree
from runparity._inside.tape import Ref, Role

aten = torch.ops.aten


def _named(names: str) -> frozenset[str]:
    return frozenset(names.split())


_PRODUCTS = _named("mm bmm addmm baddbmm mv addmv convolution embedding")
_NORMS = _named("layer_norm group_norm batch_norm rms_norm")
_VIEWS = _named("view reshape squeeze unsqueeze clone alias detach to_copy contiguous lift_fresh")
_MOVES = _named(
    "t transpose permute slice select split split_with_sizes unbind expand roll flip repeat "
    "as_strided unfold diagonal pixel_shuffle pixel_unshuffle"
)
# PyTorch does not tag these as pointwise.
_ACTIVATIONS = _named("hardswish hardsigmoid hardtanh leaky_relu elu softplus mish prelu_kernel")
_JUMPING = _named("round floor ceil trunc sign frac fmod remainder floor_divide topk sort")
_SPELLINGS = {"unsafe_view": "view", "safe_softmax": "softmax", "unsafe_split": "split"}
# Exporters mask a score by adding anything from this down to minus infinity.
_MASKED = -1e4


class Piece(NamedTuple):
    """One step of an operator. Each but the first takes the result of the one before it first."""

    role: Role
    function: Callable[..., Tensor]
    arguments: Sequence[Any]


def kind_of(operator: Any) -> str:
    name = str(operator.overloadpacket.__name__).strip("_").removeprefix("native_")
    return "batch_norm" if name.startswith("batch_norm") else _SPELLINGS.get(name, name)


def role_of(operator: Any, arguments: Sequence[Any]) -> Role:
    kind = kind_of(operator)
    tables: Mapping[Role, frozenset[str]] = {
        "product": _PRODUCTS,
        "norm": _NORMS,
        "view": _VIEWS,
        "move": _MOVES,
    }
    if role := next((role for role, kinds in tables.items() if kind in kinds), None):
        return role
    if any(isinstance(a, Tensor) and a.is_floating_point() and a.numel() > 1 for a in arguments):
        if kind in ("add", "sub"):
            return "shift"
        if kind in ("mul", "div"):
            return "factor"
    if torch.Tag.pointwise in operator.tags or kind in _ACTIVATIONS:
        return "pointwise"
    leaves = pytree.tree_leaves(list(arguments))
    has_matrix = any(isinstance(each, nn.Parameter) and each.dim() > 1 for each in leaves)
    return "opaque" if has_matrix else "other"


def is_open(kind: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Whether two correct runtimes may give very different floats."""
    if kind == "softmax":
        # What a wholly masked row gives depends on the number that masks it.
        return bool(operands[0].numel() and operands[0].amax(operands[1]).min() <= _MASKED)
    return kind in _JUMPING or "quantize" in kind or bool(keywords.get("rounding_mode"))


def pieces_of(operator: Any, arguments: Sequence[Any], rank: int) -> list[Piece]:
    """Biases and a norm's weights as steps of their own. Nothing, for other operators."""
    kind = kind_of(operator)
    if kind == "addmm" and isinstance(arguments[0], Tensor):
        return [Piece("product", aten.mm, arguments[1:]), Piece("shift", aten.add, arguments[:1])]
    if kind == "convolution" and isinstance(arguments[2], Tensor):
        bare = Piece("product", operator, [*arguments[:2], None, *arguments[3:]])
        return [bare, *_affine(None, arguments[2], rank)]
    if kind == "layer_norm" and _are_constant(arguments[2:4]):
        x, shape, weight, bias, epsilon = arguments
        bare = Piece("norm", torch.layer_norm, [x, shape, None, None, epsilon])
        return [bare, *_affine(weight, bias, 0)]
    if kind == "group_norm" and _are_constant(arguments[1:3]):
        x, weight, bias, *_, groups, epsilon = arguments
        bare = Piece("norm", torch.group_norm, [x, groups, None, None, epsilon])
        return [bare, *_affine(weight, bias, rank)]
    if kind == "batch_norm" and _are_constant(arguments[1:5]) and arguments[5] is not True:
        x, weight, bias, mean, variance, *_, epsilon = arguments
        factor = (variance.float() + epsilon).rsqrt() * (1 if weight is None else weight)
        return [
            Piece("shift", aten.sub, [x, _by_channel(mean, rank)]),
            *_affine(factor, bias, rank),
        ]
    return []


def _affine(weight: Tensor | None, bias: Tensor | None, rank: int) -> Iterator[Piece]:
    if weight is not None:
        yield Piece("factor", aten.mul, [_by_channel(weight, rank)])
    if bias is not None:
        yield Piece("shift", aten.add, [_by_channel(bias, rank)])


def _by_channel(tensor: Tensor, rank: int) -> Tensor:
    return tensor.reshape(-1, *[1] * (rank - 2)) if rank else tensor


def _are_constant(arguments: Sequence[Any]) -> bool:
    return not any(isinstance(each, Ref) for each in arguments)
