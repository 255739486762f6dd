"""Checks that a quantiser did quantise the operators that a row is about."""

from collections.abc import Sequence

from torch.fx import Graph, Node

from ._rows import NotQuantised

_FUSED = ("relu", "hardtanh")
_WEIGHTED = ("linear", "conv")


def check_quantised(graph: Graph, operators: Sequence[str], *, outputs: bool) -> None:
    """Every call of these must read dequantised operands and, with `outputs`, be quantised."""
    for operator in operators:
        calls = [node for node in graph.nodes if _name(node) == operator]
        if not calls:
            raise NotQuantised(f"the graph has no {operator}")
        for node in calls:
            if not _reads_quantised(node) or (outputs and not _is_requantised(node)):
                raise NotQuantised(f"the quantiser left {node.name} in floating point")


def _reads_quantised(node: Node) -> bool:
    operands = node.all_input_nodes
    if _name(node).startswith(_WEIGHTED):
        operands = operands[:2]  # The bias stays a float.
    return all(_name(operand).startswith("dequantize_") for operand in operands)


def _is_requantised(node: Node) -> bool:
    return all(
        _name(user).startswith("quantize_") or (_name(user) in _FUSED and _is_requantised(user))
        for user in node.users
    )


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", "")).partition(".")[0]
