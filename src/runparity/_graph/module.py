"""A graph as a module and as a case."""

from collections.abc import Callable
from typing import Any

import torch

from runparity._api.cases import Case, Vector
from runparity._api.tolerance import Tolerance
from runparity._graph.graph import Branch, Graph, Ref


class Interpreter(torch.nn.Module):
    """Makes the graph's calls, so that export finds the same graph again."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.weight_names = list(graph.weights)
        for name, tensor in graph.initial_state().items():
            if (kind := graph.weights[name].kind) == "buffer":
                self.register_buffer(name, tensor)
            else:
                is_parameter = kind == "parameter"
                setattr(self, name, torch.nn.Parameter(tensor, False) if is_parameter else tensor)
        outputs = tuple(map(Ref, graph.outputs))
        body = Branch("forward", (*graph.weights, *graph.inputs), graph.steps, outputs)
        # A function, which copies of the module share.
        self.body: Callable[..., Any] = body.function()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.body(*(getattr(self, name) for name in self.weight_names), *inputs)


def as_case(graph: Graph, tolerance: Tolerance | None = None) -> Case:
    vectors = [
        Vector(name, calls=[tuple(call.values()) for call in calls], category=category)
        for name, category, calls in graph.samples
    ]
    dimension: Any = torch.export.Dim.DYNAMIC
    shapes = tuple(
        {axis: dimension(min=least, max=most) for axis, (least, most) in axes.items()} or None
        for axes in (graph.dynamic.get(name, {}) for name in graph.inputs)
    )
    return Case(Interpreter(graph), vectors, shapes if graph.is_dynamic else None, tolerance)
