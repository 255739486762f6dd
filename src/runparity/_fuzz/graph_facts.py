"""What the generator asks of a graph: its values, whether they make a fair test, and its traits."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from runparity._base.torch_internals import pytree
from runparity._fuzz.experience import LAYOUT, pair
from runparity._graph.cutting import ancestors
from runparity._graph.graph import Graph, Step
from runparity._graph.namespace import Namespace
from runparity._graph.shrinking import without_unused
from runparity._judge.error_model.formats import is_inexact

Values = dict[str, Tensor]

_MOST_OPERATORS = 64
MOST_ELEMENTS = 2**17
# Beyond this, what follows is decided by rounding, as in the sine of a large number.
_LARGEST = 1e4
_CASTS = ("to", "to_copy", "type_as", "copy")
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def values_of(graph: Graph) -> Values | None:
    found = values_or_flaw(graph)
    return None if isinstance(found, str) else found


# PyTorch's fused attention takes operands that do not fit together, and reads past them.
@sdpa_kernel(SDPBackend.MATH)
def values_or_flaw(graph: Graph) -> Values | str:
    """Every tensor of the first call, or else why the graph is no fair test."""
    if not (graph.inputs and graph.operators):
        return "it has no input or no operator"
    if len(graph.operators) > _MOST_OPERATORS:
        return f"it has over {_MOST_OPERATORS} operators"
    graph.check()
    if any(n in graph.written and w.kind != "buffer" for n, w in graph.weights.items()):
        return "it writes to a weight"
    seen: Values = {}
    try:
        for number, step, values in graph.walk(graph.samples[0]):
            fresh = {n: v for n, v in values.items() if n not in seen and isinstance(v, Tensor)}
            filled = [v for n, v in fresh.items() if graph.storage[n] not in graph.uninitialised]
            if any(value.numel() > MOST_ELEMENTS for value in filled):
                return f"a tensor has over {MOST_ELEMENTS:,} elements"
            if not all(map(_is_tame, filled)):
                return f"a value is NaN or beyond {_LARGEST:,.0f}"
            if step and (flaw := _misuse(step, values)):
                return flaw
            if step is None and not all(_is_telling(values[name]) for name in graph.outputs):
                return "an output is infinite, or its values are all alike"
            seen |= {} if number else fresh
    except Exception:  # Operators refuse their arguments with errors of every type.
        return "PyTorch does not run it"
    return seen


def _is_tame(value: Tensor) -> bool:
    """Infinity is, since masks are made of it."""
    return not value.is_floating_point() or bool((value.isinf() | (value.abs() < _LARGEST)).all())


def _misuse(step: Step, values: Values) -> str | None:
    if name_of(step) in _CASTS and not _cast_is_defined(step, values):
        return "a float is cast to an integer type that cannot hold it"
    if name_of(step) in _GATES and not _recurrence_fits(step, values):
        return "the tensors of a recurrent layer do not fit together"
    return None


def _cast_is_defined(step: Step, values: Values) -> bool:
    tensors = [values[name] for name in step.reads if isinstance(values[name], Tensor)]
    source, *others = tensors[::-1] if name_of(step) == "copy" else tensors
    named = [each for each in (*step.args, *step.kwargs.values()) if isinstance(each, torch.dtype)]
    target = next(iter([*named, *(other.dtype for other in others)]), source.dtype)
    if not source.is_floating_point() or is_inexact(target) or target == torch.bool:
        return True
    whole, limits = source.double().trunc(), torch.iinfo(target)
    return bool(((whole >= limits.min) & (whole <= limits.max)).all())


def _recurrence_fits(step: Step, values: Values) -> bool:
    """Only the modules check this. The operators crash, or read past their operands."""
    given, state, weights, has_biases, layers, _, _, is_two_way, is_batch_first = step.args
    x = values[given.name]
    states = [values[ref.name] for ref in pytree.tree_leaves(state)]
    ways, out, hidden = 1 + is_two_way, states[0].shape[-1], states[-1].shape[-1]
    rows = _GATES[name_of(step)] * hidden
    rest = [(rows, out), *[(rows,)] * (2 * has_biases), *[(out, hidden)] * (out != hidden)]
    widths = [x.shape[-1]] * ways + [ways * out] * (ways * (layers - 1))
    wanted = [shape for width in widths for shape in ((rows, width), *rest)]
    return (
        x.dim() == 3
        and all(s.shape[:-1] == (layers * ways, x.shape[not is_batch_first]) for s in states)
        and [values[ref.name].shape for ref in weights] == wanted
    )


def _is_telling(output: Tensor) -> bool:
    """A runtime that returned zeros or one number could not pass it."""
    flat = output.flatten()
    is_varied = (flat != flat[:1]).any() if len(flat) > 1 else flat.any()
    return bool(is_varied and flat.isfinite().all())


def tidied(graph: Graph) -> Graph:
    """Without what no output needs."""
    return without_unused(replace(graph, steps=tuple(ancestors(graph, graph.outputs))))


def open_values(graph: Graph, values: Values) -> list[str]:
    """The floating results that others may read: filled, and never written to."""
    closed = graph.written | graph.uninitialised
    return [
        name
        for step in graph.steps
        for name in graph.tensors_of(step)
        if name in values and values[name].is_floating_point() and values[name].numel()
        if graph.storage[name] not in closed
    ]


def namespace_of(graph: Graph) -> Namespace:
    return Namespace([*graph.storage, *(step.name for step in graph.steps)])


def name_of(step: Step) -> str:
    """As a cell's calls spell it."""
    return step.op.split(".")["." in step.op].strip("_")


def traits(graph: Graph) -> set[str]:
    """Those that `experience.traits_of` finds in the graph's cell."""
    makers = {name: name_of(step) for step in graph.operators for name in step.results}
    found = set(makers.values())
    found |= {pair(makers[n], name_of(s)) for s in graph.operators for n in s.reads if n in makers}
    return found | {LAYOUT for tensor in graph.tensors().values() if not tensor.is_contiguous()}


def refilled(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The same values in another shape, so that they stay within their domain."""
    count = torch.Size(shape).numel()
    # Each further copy is shifted, so that no two rows are alike.
    places = torch.arange(count) + torch.arange(count) // tensor.numel()
    return tensor.flatten()[places % tensor.numel()].reshape(shape)
