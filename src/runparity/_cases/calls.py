"""The calls of a program in words, by which a defect is recognised."""

from collections.abc import Collection, Iterator
from operator import getitem
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import OpOverload, pytree, schema, schema_if_any
from runparity._cases.programs import graphs

_LARGEST_HALF = torch.finfo(torch.float16).max


def describe_calls(program: ExportedProgram) -> list[str]:
    """Each distinct one, as in `add float32 alpha` or `div int64,int32 rounding_mode=floor`."""
    return sorted({words for _, words in described_nodes(program)})


def described_nodes(program: ExportedProgram) -> Iterator[tuple[Node, str]]:
    weights = weight_names(program)
    nodes = (node for graph in graphs(program) for node in graph.nodes)
    return ((n, _described(n, weights)) for n in nodes if isinstance(n.target, OpOverload))


def weight_names(program: ExportedProgram) -> set[str]:
    """Of the placeholders for parameters, buffers and constants."""
    return {spec.arg.name for spec in program.graph_signature.input_specs if spec.target}


def optional_arguments(node: Node) -> Iterator[tuple[Any, Any]]:
    """The declaration and value of each that is no tensor, and differs from its default."""
    for declared, value in _arguments(node):
        if declared.has_default_value() and value != declared.default_value and _is_plain(value):
            yield declared, value


def _arguments(node: Node) -> Iterator[tuple[Any, Any]]:
    target: Any = node.target
    declared = schema(target).arguments
    yield from zip(declared, node.args, strict=False)
    yield from ((each, node.kwargs[each.name]) for each in declared if each.name in node.kwargs)


def _is_plain(value: Any) -> bool:
    return not any(isinstance(leaf, Node) for leaf in pytree.tree_leaves(value))


def _described(node: Node, weights: Collection[str]) -> str:
    values = pytree.tree_leaves([each.meta.get("val") for each in node.all_input_nodes or [node]])
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    dtypes = ",".join(dict.fromkeys(spell_dtype(tensor.dtype) for tensor in tensors)) or "-"
    options = {declared.name: "" for declared, _ in optional_arguments(node)}
    for declared, value in _arguments(node):
        is_choice = isinstance(value, str | bool) or declared.name.endswith("mode")
        if is_choice and value is not None and value != declared.default_value:
            options[declared.name] = "=" + "_".join(str(value).split())
        rank = tensors[0].dim() if tensors else 0
        if (
            declared.name == "dim"
            and isinstance(value, int)
            and value not in (-1, rank - 1)
            and rank
        ):
            options["inner_dim"] = ""
    words = [name + value for name, value in options.items()]
    words += ["channels_last"] * any(map(is_channels_last, tensors[:1]))
    numbers = [abs(value) for value in node.args if isinstance(value, int | float)]
    is_half = any(tensor.dtype == torch.float16 for tensor in tensors[:1])
    words += ["huge_scalar"] * (is_half and any(_LARGEST_HALF < n < 2**62 for n in numbers))
    return " ".join([short_name(node), dtypes, *words, *_company(node, weights)])


def _company(node: Node, weights: Collection[str]) -> list[str]:
    """What rewrites go by: which operands are constants, and which operators made the others."""
    operands = node.all_input_nodes
    constant = [operand.name in weights for operand in operands]
    words = ["constant" if all(constant) else "constant_first"] * any(constant[:1])
    words += ["state"] * _writes_to_weight(node, weights)
    makers = (each.all_input_nodes[0] if each.target is getitem else each for each in operands)
    names = {short_name(maker) for maker in makers if isinstance(maker.target, OpOverload)}
    return words + [f"after={name}" for name in sorted(names)]


def _writes_to_weight(node: Node, weights: Collection[str]) -> bool:
    """Directly, or through views."""
    target: Any = node.target
    base = node
    while any(r.alias_info for r in getattr(schema_if_any(base.target), "returns", ())):
        base = base.all_input_nodes[0]
    return bool(schema(target).is_mutable and base.name in weights)


def short_name(node: Node) -> str:
    target: Any = node.target
    return str(target.overloadpacket.__name__.strip("_"))


def is_channels_last(tensor: torch.Tensor) -> bool:
    strides = tensor.stride() if tensor.layout == torch.strided and tensor.dim() == 4 else ()
    is_static = strides and all(isinstance(stride, int) for stride in strides)
    return bool(is_static and strides[1] == 1 and strides[3] > 1)
