"""Feeding one graph with a value of another."""

from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from runparity._fuzz.graph_facts import Values, namespace_of, open_values, refilled
from runparity._fuzz.variations import call, inserted, with_sizes
from runparity._graph.graph import Graph, Ref, Step
from runparity._graph.namespace import Namespace

aten = torch.ops.aten
# A broadcast or a product in the guest may square the size.
_LARGEST_JOINT = 2**12


def spliced(host: Graph, values: Values, guest: Graph, rng: Random) -> Graph | None:
    """The guest reads a value of the host, and the host goes on with the guest's result.

    PyTorch may refuse the graph. None if the two have nothing to join.
    """
    names = [name for name in open_values(host, values) if values[name].numel() <= _LARGEST_JOINT]
    ends = [name for name in names if name in host.outputs]
    given = guest.tensors()
    doors = [
        name for name in guest.inputs if given[name].is_floating_point() and given[name].numel()
    ]
    if not (names and doors and guest.outputs):
        return None
    source = rng.choice(ends if ends and rng.random() < 0.6 else names)
    door, value = doors[0] if rng.random() < 0.8 else rng.choice(doors), values[source]
    if value.dtype != given[door].dtype:
        return None
    taken = namespace_of(host)
    steps = _into_domain(source, given[door], taken, rng)
    if value.numel() == given[door].numel() and value.shape != given[door].shape:
        shape = list(given[door].shape)
        steps.append(call(aten.reshape.default, taken.fresh("fitted"), _last(steps, source), shape))
    elif fitted := _fitted(guest, given[door].shape, value.shape, rng):
        guest = fitted
    else:
        return None
    own = dict.fromkeys([*guest.storage, *(step.name for step in guest.steps)])
    renaming = {name: name and taken.fresh(name) for name in own}
    renaming[door] = _last(steps, source).name
    steps += [_renamed(step, renaming) for step in guest.steps]
    first, *others = (renaming[name] for name in guest.outputs)
    joined = inserted(host, source, steps, first)
    weights = {renaming[name]: weight for name, weight in guest.weights.items()}
    ours, theirs = host.samples[0].calls, guest.samples[0].calls
    calls = [
        {
            **ours[number % len(ours)],
            **{renaming[n]: v for n, v in theirs[number % len(theirs)].items() if n != door},
        }
        for number in range(max(len(ours), len(theirs)))
    ]
    return replace(
        joined,
        outputs=(*joined.outputs, *others),
        weights={**host.weights, **weights},
        samples=(host.samples[0]._replace(calls=calls),),
        scalars=host.scalars | {renaming[name] for name in guest.scalars},
    )


def _last(steps: list[Step], source: str) -> Ref:
    return Ref(steps[-1].name if steps else source)


def _into_domain(source: str, own: Tensor, taken: Namespace, rng: Random) -> list[Step]:
    """The range of the guest's own input tells what its operator is defined for."""
    least, most = own.min().item(), own.max().item()
    name = taken.fresh("bounded")
    if least >= 0 and most <= 1:
        return [call(aten.sigmoid.default, name, Ref(source))]
    if least >= 0 and own.numel() > 1:
        size = call(aten.abs.default, name, Ref(source))
        return [size, call(aten.add.Tensor, taken.fresh("raised"), Ref(name), max(least, 0.25))]
    if max(most, -least) <= 1 and rng.random() < 0.5:
        return [call(aten.tanh.default, name, Ref(source))]
    return []


def _fitted(guest: Graph, old: torch.Size, new: torch.Size, rng: Random) -> Graph | None:
    """Tensors of the old shape get the new one, and others follow it axis by axis."""
    if old == new:
        return guest
    partners: dict[int, list[int]] = {}
    for before, after in [
        *zip(old[::-1], new[::-1], strict=False),
        *zip(old[1:2], new[1:2], strict=False),
    ]:
        partners.setdefault(before, []).append(after)
    sizes = {size: rng.choice(choices) for size, choices in partners.items() if size != 1}
    given = guest.tensors()
    alike = {name for name in guest.inputs if given[name].shape == old}
    alike = {n for n in alike if given[n].is_floating_point() or given[n].dtype == torch.bool}
    resized = with_sizes(guest, sizes)
    return resized and resized.changed(lambda n, t: refilled(t, tuple(new)) if n in alike else t)


def _renamed(step: Step, names: dict[str, str]) -> Step:
    results = tuple(names[name] for name in step.results)
    return replace(step.renamed(names), name=names[step.name], results=results)
