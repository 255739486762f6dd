"""Puts the parts of a graph into programs, and gives them PyTorch's own values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from runparity._base.torch_internals import pytree
from runparity._graph.graph import Graph, Ref, Sample, Step
from runparity._graph.parts import Part, Partition

_aten = torch.ops.aten
# An input is dense, so a view that the whole could take may need a copy.
_RESHAPES = (_aten.view.default, _aten._unsafe_view.default)


@dataclass
class Moment:
    """PyTorch's values in one call of a vector, at the edges of the parts.

    A quantised value is held as the floats that it stands for.
    """

    sample: Sample
    call: int
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    numbers: dict[str, Any] = field(default_factory=dict)

    @property
    def form(self) -> str:
        """Moments of one form can share a program."""
        return repr([self.numbers, [tensor.shape for tensor in self.tensors.values()]])


def moments(partition: Partition, sample: Sample) -> Iterator[Moment]:
    graph = partition.graph
    edges = {name: name for name in (*graph.inputs, *sorted(partition.state))}
    for name in (name for part in partition.parts for name in part.outputs):
        edges[(partition.dequantiser(name) or Ref(name)).name] = name
    moment, made = Moment(sample, 0), list(edges)
    for call, step, values in graph.walk(sample):
        for name in made:
            if name in graph.scalars:
                moment.numbers[name] = values.get(name)
            elif name in edges and name in values:
                moment.tensors[edges[name]] = values[name].clone(
                    memory_format=torch.preserve_format
                    if name in graph.inputs
                    else torch.contiguous_format
                )
        made = list(step.results if step else edges)
        if step is None:
            yield moment
            moment = Moment(sample, call + 1)


def side_by_side(partition: Partition, parts: Sequence[Part], given: Sequence[Moment]) -> Graph:
    """Each part reads PyTorch's values, and none another's. It returns their outputs in order."""
    program = _Program(partition, given[0].numbers)
    for part in parts:
        # With the same inputs, a compiler would merge a bare operator with its fused twin.
        program.add(part.steps, part.outputs, "bare" if part.whole else "given")
    return program.graph(given)


def in_a_chain(partition: Partition, given: Moment) -> Graph:
    """The whole graph, which returns the outputs of all its parts."""
    own = {step.name for part in partition.parts for step in part.steps}
    program = _Program(partition, given.numbers)
    outputs = [name for part in partition.parts for name in part.outputs]
    program.add([step for step in partition.steps if step.name in own], outputs)
    return program.graph([given])


class _Program:
    def __init__(self, partition: Partition, numbers: Mapping[str, Any]) -> None:
        self._partition, self._numbers = partition, numbers
        self._steps: list[Step] = []
        self._outputs: list[str] = []
        # For each input, the name of its value in the whole graph.
        self._inputs: dict[str, str] = {}
        self._suffix = ""
        # By their names in the whole graph: the values that all parts may read, and this one's.
        self._common: dict[str, str] = {}
        self._local: dict[str, str] = {}

    def add(self, steps: Sequence[Step], outputs: Sequence[str], suffix: str = "given") -> None:
        self._local, self._suffix = {}, suffix
        for step in steps:
            self._emit(step, self._local)
        for name in outputs:
            if dequantiser := self._partition.dequantiser(name):
                shown: dict[str, str] = {}
                self._emit(dequantiser, shown)
                self._outputs.append(shown[dequantiser.name])
            else:
                self._outputs.append(self._local[name])

    def graph(self, given: Sequence[Moment]) -> Graph:
        whole = self._partition.graph
        read = {name for step in self._steps for name in step.reads}
        samples = tuple(
            Sample(
                str(number),
                moment.sample.category,
                [{own: moment.tensors[name] for own, name in self._inputs.items()}],
            )
            for number, moment in enumerate(given)
        )
        weights = {name: weight for name, weight in whole.weights.items() if name in read}
        graph = Graph(tuple(self._steps), tuple(self._outputs), weights, samples)
        graph.check()
        return graph

    def _emit(self, step: Step, names: dict[str, str], first: str | None = None) -> None:
        """`first` replaces the step's first argument."""
        given = (None, *step.args[1:]) if first else step.args
        args, kwargs = pytree.tree_map_only(Ref, self._argument, (given, dict(step.kwargs)))
        args = (Ref(first), *args[1:]) if first else args
        suffix = f"_s{len(self._steps)}"
        results = tuple(name and name + suffix for name in step.results)
        target = _aten.reshape.default if step.target in _RESHAPES else step.target
        self._steps.append(
            replace(
                step,
                name=step.name + suffix,
                target=target,
                args=args,
                kwargs=kwargs,
                results=results,
            )
        )
        names.update(zip(step.results, results, strict=True))

    def _argument(self, ref: Ref) -> Any:
        partition, name = self._partition, ref.name
        step = partition.producers.get(name)
        if name in partition.graph.scalars:
            return self._numbers[name]
        if name in partition.graph.weights and name not in partition.state:
            return ref
        if step and step.name in partition.shared:
            if name not in self._common:
                self._emit(step, self._common)
            return Ref(self._common[name])
        if name not in self._local:
            if step and step.name in partition.borrowed:
                self._emit(step, self._local)
            elif step and partition.dequantiser(name):
                # Quantising again gives the same codes, and leaves floats at the program's edge.
                self._emit(step, self._local, self._input(name))
            else:
                return Ref(self._input(name))
        return Ref(self._local[name])

    def _input(self, name: str) -> str:
        self._inputs[own := f"{name}_{self._suffix}"] = name
        return own
