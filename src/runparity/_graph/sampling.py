"""One call of each operator of a graph, as a graph of its own."""

from typing import Any

import torch

from runparity._base.torch_internals import pytree
from runparity._graph.cutting import cut, dense
from runparity._graph.graph import Graph, Ref, Step


def distinct_operators(graph: Graph) -> list[Graph]:
    """With PyTorch's values. Calls differ by operator, dtypes, and options that are no numbers."""
    sample, found = graph.samples[-1], {}
    for _, step, values in graph.walk(sample):
        if step is None:
            break
        if not graph.tensors_of(step) or (key := _form(graph, step, values)) in found:
            continue
        if step.writes or graph.scalars.intersection((*step.reads, *step.results)):
            found[key] = cut(graph, [step])
        elif graph.storage[graph.tensors_of(step)[0]] not in graph.uninitialised:
            weights = {name: graph.weights[name] for name in step.reads if name in graph.weights}
            fed = {name: dense(values[name]) for name in step.reads if name not in weights}
            outputs = tuple(graph.tensors_of(step))
            found[key] = Graph((step,), outputs, weights, (sample._replace(calls=[fed]),))
    return list(found.values())


def _form(graph: Graph, step: Step, values: dict[str, Any]) -> str:
    def kind(leaf: Any) -> object:
        if isinstance(leaf, Ref):
            return getattr(values[leaf.name], "dtype", None), leaf.name in graph.weights
        return leaf if isinstance(leaf, str | bool | torch.dtype) else type(leaf)

    leaves = pytree.tree_leaves((step.args, dict(step.kwargs)))
    return repr([step.op, list(step.kwargs), list(dict.fromkeys(map(kind, leaves)))])
