"""What a finished .pte says of the graphs that it has handed to XNNPACK."""

from typing import Any, NamedTuple

from ._xnnpack_graph import XnnpackGraph, type_of

XNNPACK = "XnnpackBackend"


class Delegated(NamedTuple):
    """XNNPACK's names for the types of its constants and of its other tensors."""

    weights: set[str]
    activations: set[str]
    # Of the constants that are stored outside the graphs.
    keys: set[str]


def delegated(program: Any, plan: Any) -> Delegated:
    found = Delegated(set(), set(), set())
    for index in {each.processed.index for each in plan.delegates if each.id == XNNPACK}:
        inner = XnnpackGraph(program.backend_delegate_data[index].data)
        constants = inner.graph.constantData or ()
        found.keys.update(each.namedKey.decode() for each in constants if each.namedKey)
        for tensor in inner.tensors.values():
            (found.weights if tensor.constantBufferIdx else found.activations).add(type_of(tensor))
    return found
