"""A graph as a module and as a case."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import torch

from runparity._api.cases import Case, Provenance, Vector
from runparity._api.tolerance import Tolerance
from runparity._graph.graph import Branch, Graph, Ref
from runparity._graph.namespace import Namespace


def attribute_names(graph: Graph, reserved: Iterable[str] = ()) -> dict[str, str]:
    """By weight: its path in the user's module, as one word. It may begin with a digit."""
    names = Namespace([*dir(torch.nn.Module()), "body", "weight_names", "", *reserved])
    return {name: names.fresh(re.sub(r"^[pbc]_", "", name)) for name in graph.weights}


class Interpreter(torch.nn.Module):
    """Makes the graph's calls, so that export finds the same graph again."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.weight_names = attribute_names(graph)
        for own, tensor in graph.initial_state().items():
            name, kind = self.weight_names[own], graph.weights[own].kind
            if kind == "buffer":
                self.register_buffer(name, tensor)
            else:
                is_parameter = kind == "parameter"
                setattr(self, name, torch.nn.Parameter(tensor, False) if is_parameter else tensor)
        outputs = tuple(map(Ref, graph.outputs))
        body = Branch("forward", (*graph.weights, *graph.inputs), graph.steps, outputs)
        # A function, which copies of the module share.
        self.body: Callable[..., Any] = body.function()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.body(*(getattr(self, name) for name in self.weight_names.values()), *inputs)


def as_case(graph: Graph, tolerance: Tolerance | None = None, is_reloaded: bool = False) -> Case:
    vectors = [
        Vector(name, calls=[tuple(call.values()) for call in calls], category=category)
        for name, category, calls in graph.samples
    ]
    dimension: Any = torch.export.Dim.DYNAMIC
    shapes = tuple(
        {axis: dimension(min=least, max=most) for axis, (least, most) in axes.items()} or None
        for axes in (graph.dynamic.get(name, {}) for name in graph.inputs)
    )
    provenance = Provenance(is_reloaded=is_reloaded)
    dynamic = shapes if graph.is_dynamic else None
    return Case(Interpreter(graph), vectors, dynamic, tolerance, provenance=provenance)
