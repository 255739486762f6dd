"""Smaller sketches, and sketches that show more."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

from runparity._graph.graph import Feed, Ref, Sample, Sketch, Step


def plainer_forms(sketch: Sketch, failing_call: int | None) -> Iterator[Sketch]:
    """The plainest first: static shapes, and the failing call alone. The last is the sketch."""
    *examples, sample = sketch.samples
    calls = len(sample.calls) if failing_call is None else failing_call + 1
    sample = sample._replace(calls=sample.calls[:calls])
    sketch = replace(sketch, samples=(*examples, sample))
    if sketch.is_dynamic:
        yield _last_call(replace(sketch, samples=(sample,), dynamic={}))
    if calls > 1:
        yield _last_call(sketch)
    yield sketch


def cut(sketch: Sketch, chosen: Sequence[Step], *, apart: bool = False) -> Sketch:
    """Only these steps. What they read from others becomes an input, with PyTorch's values.

    With `apart`, so does what they read from each other.
    """
    steps = _with_their_numbers(sketch, chosen)
    kept = {step.name for step in steps}
    made = {name for step in steps for name in step.results}
    at_hand = {*sketch.weights, *sketch.scalars, *(() if apart else made)}
    first_readers = {n: step for step in reversed(steps) for n in step.reads if n not in at_hand}
    order = {name: index for index, name in enumerate(sketch.storage)}
    needed = sorted(first_readers, key=order.__getitem__)
    # No input may change in place, so what is written to is copied first.
    written = {sketch.storage[name] for step in steps for name in step.writes}
    copied = [name for name in needed if sketch.storage[name] in written]
    inputs = {name: f"{name}_in" if name in made or name in copied else name for name in needed}
    copies = {name: f"{name}_copy" for name in copied}
    steps = [step.renamed(inputs | copies) for step in steps]
    read_here = {name for step in steps for name in step.reads}
    read_elsewhere = {n for step in sketch.steps if step.name not in kept for n in step.reads}
    wanted = {*sketch.outputs, *read_elsewhere} | (made - read_here)
    outputs = [name for step in steps for name in _defined(sketch, step) if name in wanted]
    bounds = {inputs[name]: sketch.dynamic[name] for name in needed if name in sketch.dynamic}
    part = replace(
        sketch,
        steps=(*(_copy(inputs[name], copy) for name, copy in copies.items()), *steps),
        weights={name: weight for name, weight in sketch.weights.items() if name in read_here},
        samples=tuple(_recorded(sketch, s, first_readers, inputs) for s in sketch.samples),
        dynamic={**sketch.dynamic, **bounds},
    )
    return _returning(part, outputs)


def exposed(sketch: Sketch) -> Sketch:
    """Returns every result too, as it was when it was made."""
    results = [name for step in sketch.steps for name in _defined(sketch, step)]
    shown = _returning(sketch, results, as_made=True)
    return replace(shown, outputs=tuple(dict.fromkeys([*shown.outputs, *sketch.outputs])))


def shown_as(name: str) -> str:
    """The output under which a result that changes later is returned."""
    return f"{name}_out"


def ancestors(sketch: Sketch, names: Collection[str]) -> list[Step]:
    """The steps that these values depend on, through memory and earlier calls too."""
    if len(sketch.samples[-1].calls) > 1:
        return list(sketch.steps)
    needed, found = set(names), []
    memory = {sketch.storage[name] for name in names}
    for step in reversed(sketch.steps):
        if needed & {*step.results} or memory & {sketch.storage[name] for name in step.writes}:
            found.append(step)
            needed.update(step.reads)
            memory.update(sketch.storage[name] for name in step.reads)
    return found[::-1]


def _last_call(sketch: Sketch) -> Sketch:
    """The last call alone, from the state that PyTorch has before it."""
    *examples, sample = sketch.samples
    if len(sample.calls) == 1:
        return sketch
    values = next(v for number, _, v in sketch.walk(sample) if number == len(sample.calls) - 1)
    last = sample._replace(calls=[{name: _dense(values[name]) for name in sketch.inputs}])
    return replace(
        sketch,
        weights={name: w._replace(tensor=values[name]) for name, w in sketch.weights.items()},
        samples=(*(example._replace(calls=example.calls[:1]) for example in examples), last),
    )


def _with_their_numbers(sketch: Sketch, chosen: Sequence[Step]) -> list[Step]:
    """A number cannot be an input, so the steps that give and check it come along."""
    names = {step.name for step in chosen}
    numbers: set[str] = set()
    for _ in range(2):
        for step in reversed(sketch.steps):
            is_check = not sketch.tensors_of(step) and bool(numbers & {*step.reads})
            is_bare_write = not step.results and bool(names & {*step.writes})
            if step.name in names or numbers & {*step.results} or is_check or is_bare_write:
                names.add(step.name)
                numbers.update(sketch.scalars.intersection(step.reads))
    used = {name for step in sketch.steps if step.name in names for name in step.reads}
    return [
        step
        for step in sketch.steps
        if step.name in names and (not sketch.scalars & {*step.results} or used & {*step.results})
    ]


def _defined(sketch: Sketch, step: Step) -> list[str]:
    """The step's tensors, unless they lie in memory that is not yet filled."""
    return [
        name
        for name in sketch.tensors_of(step)
        if sketch.storage.get(name) not in sketch.uninitialised or name in sketch.outputs
    ]


def _returning(sketch: Sketch, names: Sequence[str], *, as_made: bool = False) -> Sketch:
    """Results that lie in a changing buffer are copied; with `as_made`, all that change."""
    written = {sketch.storage[name] for step in sketch.steps for name in step.writes}
    unsafe = written if as_made else written & {*sketch.weights}
    copied = {name for name in names if sketch.storage[name] in unsafe}
    steps: list[Step] = []
    for step in sketch.steps:
        steps += [step, *(_copy(name, shown_as(name)) for name in step.results if name in copied)]
    outputs = tuple(shown_as(name) if name in copied else name for name in names)
    return replace(sketch, steps=tuple(steps), outputs=outputs)


def _copy(source: str, name: str) -> Step:
    return Step(name, torch.ops.aten.clone.default, (Ref(source),), {}, (name,))


def _recorded(
    sketch: Sketch, sample: Sample, first_readers: dict[str, Step], inputs: dict[str, str]
) -> Sample:
    calls: list[dict[str, torch.Tensor]] = [{} for _ in sample.calls]
    for number, step, values in sketch.walk(sample):
        for name in step.reads if step else ():
            if first_readers.get(name) is step:
                calls[number][name] = _dense(values[name])
        if len(calls[-1]) == len(inputs):
            break
    feeds: list[Feed] = [{new: call[name] for name, new in inputs.items()} for call in calls]
    return sample._replace(calls=feeds)


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    last = not tensor.is_contiguous() and tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor.clone(memory_format=torch.channels_last if last else torch.contiguous_format)
