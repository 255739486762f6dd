"""Finds in a float model the values that the parts of its quantised or narrowed form compute."""

from collections import Counter

import torch

from runparity._graph.assembling import Moment
from runparity._graph.graph import Graph, Sample, Step
from runparity._graph.parts import Partition, kind

_Place = tuple[str, str, int]


class Counterparts:
    """Values are matched by their module, their operator, and their turn among its calls."""

    def __init__(self, partition: Partition, floats: Graph) -> None:
        self._floats = floats
        theirs = dict(_places(floats))
        own = {step.name: place for place, step in _places(partition.graph)}
        # By its name in the float graph: each output of a part that is found there.
        self._names: dict[str, str] = {}
        for name in (name for part in partition.parts for name in part.outputs):
            value = name
            while (step := partition.producers.get(value)) and "quantize" in kind(step):
                value = step.reads[0]
            if step and (twin := theirs.get(own[step.name])):
                position = step.results.index(value)
                twin = self._after_folding(twin, partition.graph) or twin
                self._names[twin.results[min(position, len(twin.results) - 1)]] = name

    def values(self, sample: Sample, moment: Moment, *, apart: bool) -> dict[str, torch.Tensor]:
        """The float model's, in the moment's call. With `apart`, each layer gets the moment's."""
        found: dict[str, torch.Tensor] = {}
        made: tuple[str, ...] = ()
        for call, step, values in self._floats.walk(sample):
            for theirs in made if call == moment.call else ():
                own = moment.tensors.get(self._names.get(theirs, ""))
                if own is not None and theirs in values and own.shape == values[theirs].shape:
                    found[self._names[theirs]] = value = values[theirs]
                    if apart:
                        values[theirs] = torch.empty_like(value).copy_(own)
            if step is None and call == moment.call:
                break
            made = step.results if step else ()
        return found

    def _after_folding(self, step: Step, quantised: Graph) -> Step | None:
        """PT2E folds a batch norm into the convolution before it."""
        readers = [other for other in self._floats.steps if step.name in other.reads]
        if len(readers) != 1 or "batch_norm" not in kind(readers[0]):
            return None
        module = readers[0].origin.module
        is_kept = any(
            "batch_norm" in kind(s) and s.origin.module == module for s in quantised.steps
        )
        return None if is_kept else readers[0]


def _places(graph: Graph) -> list[tuple[_Place, Step]]:
    turns: Counter[tuple[str, str]] = Counter()
    places = []
    for step in graph.operators:
        turns[key := (step.origin.module, kind(step))] += 1
        places.append(((*key, turns[key]), step))
    return places
