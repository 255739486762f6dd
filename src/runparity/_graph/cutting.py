"""Smaller graphs, and graphs that show more."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from runparity._graph.graph import Graph, Ref, Sample, Step


class _Read(NamedTuple):
    """A value that a part takes as an input, as it is when that step reads it."""

    step: Step
    name: str
    input: str
    copy: str | None


def plainer_forms(graph: Graph, failing_call: int | None) -> Iterator[Graph]:
    """The plainest first: static shapes, and the failing call alone. The last is the graph."""
    *examples, sample = graph.samples
    calls = len(sample.calls) if failing_call is None else failing_call + 1
    sample = sample._replace(calls=sample.calls[:calls])
    graph = replace(graph, samples=(*examples, sample))
    if graph.is_dynamic:
        yield _last_call(replace(graph, samples=(sample,), dynamic={}))
    if calls > 1:
        yield _last_call(graph)
    yield graph


def cut(graph: Graph, chosen: Sequence[Step], *, apart: bool = False) -> Graph:
    """Only these steps. What they read from others becomes an input, with PyTorch's values.

    With `apart`, so does what they read from each other.
    """
    kept = {step.name for step in _with_their_numbers(graph, chosen)}
    steps, reads, outdated = _rewired(graph, kept, graph.weights, apart)
    if outdated and any(len(sample.calls) > 1 for sample in graph.samples):
        # State that the part does not keep up would be wrong from the second call on.
        steps, reads, _ = _rewired(graph, kept, graph.weights.keys() - outdated, apart)
    order = {name: index for index, name in enumerate(graph.storage)}
    reads.sort(key=lambda read: order[read.name])
    made = {name for step in steps for name in step.results}
    read_here = {name for step in steps for name in step.reads}
    read_elsewhere = {n for step in graph.steps if step.name not in kept for n in step.reads}
    wanted = {*graph.outputs, *read_elsewhere} | (made - read_here)
    outputs = [name for step in steps for name in _defined(graph, step) if name in wanted]
    bounds = {read.input: graph.dynamic[read.name] for read in reads if read.name in graph.dynamic}
    part = replace(
        graph,
        steps=(*(_copy(read.input, read.copy) for read in reads if read.copy), *steps),
        weights={name: weight for name, weight in graph.weights.items() if name in read_here},
        samples=tuple(_recorded(graph, sample, reads) for sample in graph.samples),
        dynamic={**graph.dynamic, **bounds},
    )
    return _returning(part, outputs)


def exposed(graph: Graph) -> Graph:
    """Returns every result too, as it was when it was made."""
    results = [name for step in graph.steps for name in _defined(graph, step)]
    shown = _returning(graph, results, as_made=True)
    # The graph's own come first, since Previous counts outputs.
    more = [name for name in shown.outputs if name not in graph.outputs]
    return replace(shown, outputs=(*graph.outputs, *more))


def forgetting(graph: Graph, buffers: Collection[str]) -> Graph:
    """Each call begins with these buffers as they first were."""
    names = {name: f"{name}_forgotten" for name in buffers}
    steps = (*(_copy(*pair) for pair in names.items()), *(s.renamed(names) for s in graph.steps))
    return replace(graph, steps=steps, outputs=tuple(names.get(n, n) for n in graph.outputs))


def shown_as(name: str) -> str:
    """The output under which a result that changes later is returned."""
    return f"{name}_out"


def ancestors(graph: Graph, names: Collection[str]) -> list[Step]:
    """The steps that these values depend on, through memory and earlier calls too."""
    if len(graph.samples[-1].calls) > 1:
        return list(graph.steps)
    needed, found = set(names), []
    memory = {graph.storage[name] for name in names}
    for step in reversed(graph.steps):
        if needed & {*step.results} or memory & {graph.storage[name] for name in step.writes}:
            found.append(step)
            needed.update(step.reads)
            memory.update(graph.storage[name] for name in step.reads)
    return found[::-1]


def _last_call(graph: Graph) -> Graph:
    """The last call alone, from the state that PyTorch has before it."""
    *examples, sample = graph.samples
    if len(sample.calls) == 1:
        return graph
    values = next(v for number, _, v in graph.walk(sample) if number == len(sample.calls) - 1)
    last = sample._replace(calls=[{name: dense(values[name]) for name in graph.inputs}])
    return replace(
        graph,
        weights={name: w._replace(tensor=values[name]) for name, w in graph.weights.items()},
        samples=(*(example._replace(calls=example.calls[:1]) for example in examples), last),
    )


def _rewired(
    graph: Graph, kept: Collection[str], weights: Collection[str], apart: bool
) -> tuple[list[Step], list[_Read], set[str]]:
    """The kept steps, what they take as inputs, and the weights that miss a write in the part."""
    own = [step for step in graph.steps if step.name in kept]
    written = {graph.storage[name] for step in own for name in step.writes}
    reserved = {*graph.weights, *(name for step in own for name in step.results)}
    taken = set(graph.storage)
    # For each value that the part has as the whole does: its name there, and its memory's.
    names = {name: name for name in weights}
    memory = dict(names)
    steps, reads = [], []

    for step in graph.steps:
        reached = set()
        if step.name in kept:
            for name in step.reads:
                if name not in names and name not in graph.scalars:
                    # No input may change in place, so what is written to is copied first.
                    copy = _fresh(name, "copy", taken) if graph.storage[name] in written else None
                    fed = _fresh(name, "in", taken) if copy or name in reserved else name
                    reserved.add(name)
                    reads.append(_Read(step, name, fed, copy))
                    names[name] = memory[name] = copy or fed
            steps.append(step.renamed(names))
            reached = {memory[name] for name in step.writes}
            for name in () if apart else graph.tensors_of(step):
                is_view = graph.storage[name] != name
                names[name] = name
                memory[name] = memory[(step.writes or step.reads)[0]] if is_view else name
        if changed := {graph.storage[name] for name in step.writes}:
            for name in [n for n in names if graph.storage[n] in changed]:
                if memory[name] not in reached:
                    del names[name]
    return steps, reads, {name for name in weights if names.get(name) != name}


def _fresh(name: str, suffix: str, taken: set[str]) -> str:
    name = f"{name}_{suffix}"
    while name in taken:
        name = f"{name}_{suffix}"
    taken.add(name)
    return name


def _with_their_numbers(graph: Graph, chosen: Sequence[Step]) -> list[Step]:
    """A number cannot be an input, so the steps that give and check it come along."""
    names = {step.name for step in chosen}
    numbers: set[str] = set()
    for _ in range(2):
        for step in reversed(graph.steps):
            is_check = not graph.tensors_of(step) and bool(numbers & {*step.reads})
            is_bare_write = not step.results and bool(names & {*step.writes})
            if step.name in names or numbers & {*step.results} or is_check or is_bare_write:
                names.add(step.name)
                numbers.update(graph.scalars.intersection(step.reads))
    used = {name for step in graph.steps if step.name in names for name in step.reads}
    return [
        step
        for step in graph.steps
        if step.name in names and (not graph.scalars & {*step.results} or used & {*step.results})
    ]


def _defined(graph: Graph, step: Step) -> list[str]:
    """The step's tensors, unless they lie in memory that is not yet filled."""
    return [
        name
        for name in graph.tensors_of(step)
        if graph.storage.get(name) not in graph.uninitialised or name in graph.outputs
    ]


def _returning(graph: Graph, names: Sequence[str], *, as_made: bool = False) -> Graph:
    """Results that lie in a changing buffer are copied; with `as_made`, all that change."""
    unsafe = graph.written if as_made else graph.written & {*graph.weights}
    copied = {name for name in names if graph.storage[name] in unsafe}
    # A part of a part may have the copy already.
    lacking = {name for name in copied if shown_as(name) not in graph.storage}
    steps: list[Step] = []
    for step in graph.steps:
        steps += [step, *(_copy(name, shown_as(name)) for name in step.results if name in lacking)]
    outputs = tuple(dict.fromkeys(shown_as(name) if name in copied else name for name in names))
    return replace(graph, steps=tuple(steps), outputs=outputs)


def _copy(source: str, name: str) -> Step:
    return Step(name, torch.ops.aten.clone.default, (Ref(source),), {}, (name,))


def _recorded(graph: Graph, sample: Sample, reads: Sequence[_Read]) -> Sample:
    calls: list[dict[str, torch.Tensor]] = [{} for _ in sample.calls]
    for number, step, values in graph.walk(sample):
        calls[number] |= {r.input: dense(values[r.name]) for r in reads if r.step is step}
        if len(calls[-1]) == len(reads):
            break
    return sample._replace(calls=[{r.input: call[r.input] for r in reads} for call in calls])


def dense(tensor: torch.Tensor) -> torch.Tensor:
    last = not tensor.is_contiguous() and tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
