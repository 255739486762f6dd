"""Which of a file's inputs and outputs are which of the model's."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from runparity._api.artifacts import Misfit, Port
from runparity._files import names
from runparity._files.links import Link, link

Side = Literal["input", "output"]

_LAYOUT = ":nhwc"
# Trying every order of more tensors would take long, and so many are ambiguous anyway.
_MOST_ORDERS = 720
_MOST_LISTED = 6
_CURES = {
    "input": "With --inputs, the model takes the shapes of your samples. Give the --inputs and "
    "--dtype that the file was built for.",
    "output": "Give a model that returns those tensors.",
}


@dataclass
class Pairing:
    """One side of a file. The keys are places among `ports`."""

    side: Side
    ports: Sequence[Port]
    own: Sequence[Port]
    links: dict[int, Link] = field(default_factory=dict)
    # Inputs that --map gives a number, and outputs that it leaves out.
    constants: dict[int, float | None] = field(default_factory=dict)
    # Those that have only their place to go by.
    by_order: list[int] = field(default_factory=list)

    @property
    def unpaired(self) -> list[int]:
        return [
            n for n in range(len(self.ports)) if n not in self.links and n not in self.constants
        ]

    @property
    def unused(self) -> list[int]:
        """Places among the model's tensors."""
        used = {each.index for each in self.links.values()}
        return [index for index in range(len(self.own)) if index not in used]

    def title(self, place: int) -> str:
        return self.ports[place].name or f"{self.side}{place}"

    def own_title(self, index: int) -> str:
        return self.own[index].name or f"{self.side}{index}"

    def misfit(self, problem: str, cure: str) -> Misfit:
        def listed(ports: Sequence[Port]) -> str:
            more = f" and {len(ports) - _MOST_LISTED} more" if ports[_MOST_LISTED:] else ""
            return (", ".join(map(str, ports[:_MOST_LISTED])) or "none") + more

        sides = [f"  the file   {listed(self.ports)}", f"  the model  {listed(self.own)}"]
        return Misfit("\n".join([problem, *sides, cure]))


def pair(
    side: Side,
    ports: Sequence[Port] | None,
    own: Sequence[Port],
    mapping: Mapping[str, str],
    *,
    any_size: bool = False,
) -> Pairing:
    """By the user's word, then by name, then by order or shape. Raises Misfit."""
    pairing = Pairing(side, [Port()] * len(own) if ports is None else ports, own)
    for place in pairing.unpaired:
        if (told := mapping.get(pairing.title(place))) is not None:
            _as_told(pairing, place, told, any_size)
    is_any_named = _by_name(pairing, any_size)
    places, indices = pairing.unpaired, pairing.unused
    places = [n for n in places if not _is_cache(pairing.ports[n], side)] if indices else places
    if side == "input":
        is_in_doubt = len(places) == len(indices) and not is_any_named
        places = [n for n in places if is_in_doubt or not _is_supplied(pairing.ports[n])]
    if places and (indices or side == "input"):
        _by_place(pairing, places, indices, is_any_named, any_size)
    if not pairing.links and own and (side == "output" or ports):
        raise _other_tensors(pairing)
    return pairing


def _as_told(pairing: Pairing, place: int, told: str, any_size: bool) -> None:
    name, titles = told.removesuffix(_LAYOUT), list(map(pairing.own_title, range(len(pairing.own))))
    if name in titles:
        index = titles.index(name)
        found = Link(pairing.ports[place], pairing.own[index], index, "channels last")
        is_last = told.endswith(_LAYOUT)
        pairing.links[place] = found if is_last else _linked(pairing, place, index, any_size)
        return
    try:
        pairing.constants[place] = None if pairing.side == "output" and not told else float(told)
    except ValueError:
        problem = f"--map {pairing.title(place)}={told}: the model has no such {pairing.side}."
        raise pairing.misfit(problem, f"Choose from: {', '.join(titles)}.") from None


def _by_name(pairing: Pairing, any_size: bool) -> bool:
    """A name itself goes before its synonyms."""
    before = len(pairing.links)
    for choice in (slice(1), slice(1, None)):
        for place in pairing.unpaired:
            free = {names.plain(pairing.own[index].name): index for index in pairing.unused}
            wanted = names.spellings(pairing.ports[place].name)[choice]
            if name := next((name for name in wanted if name and name in free), None):
                pairing.links[place] = _linked(pairing, place, free[name], any_size)
    return len(pairing.links) > before


def _by_place(
    pairing: Pairing, places: list[int], indices: list[int], is_any_named: bool, any_size: bool
) -> None:
    def linked(pairs: Sequence[tuple[int, int]], any_size: bool) -> dict[int, Link]:
        found = {n: link(pairing.ports[n], pairing.own[i], i, any_size=any_size) for n, i in pairs}
        return {n: each for n, each in found.items() if each} if all(found.values()) else {}

    if pairing.side == "input" and len(places) > len(indices):
        name = pairing.title(places[-1])
        cure = f"Give --map {name}=NUMBER, or the name of the model's input for NUMBER."
        raise pairing.misfit(f"it takes {name}, which the model does not.", cure)
    # Where some names agree, two that differ are different things.
    told = [pairing.ports[n].name for n in places], [pairing.own[i].name for i in indices]
    is_doubtful = is_any_named and all(all(map(names.is_telling, side)) for side in told)
    in_order = list(zip(places, indices, strict=False))
    orders = [list(zip(places, each, strict=False)) for each in _choices(indices, len(places))]
    if len(places) > len(indices):
        orders = [list(zip(each, indices, strict=True)) for each in _choices(places, len(indices))]
    for is_loose in (False, True) if any_size else (False,):
        if (
            len(places) == len(indices)
            and not is_doubtful
            and (found := linked(in_order, is_loose))
        ):
            pairing.by_order = places if places[1:] else []
            pairing.links |= found
            return
        fitting = list(filter(None, (linked(order, is_loose) for order in orders)))
        if fitting and (len(fitting) == 1 or _is_leading(fitting)) and not is_doubtful:
            pairing.links |= fitting[0]
            return
        if fitting:
            raise _ambiguity(pairing, *next(iter(fitting[0].items())))
    if pairing.side == "input" or not is_doubtful:
        raise _other_tensors(pairing)


def _is_leading(choices: Sequence[dict[int, Link]]) -> bool:
    """Whether the first is the model's first tensors, and a wrong choice would show in a shape."""
    first, *others = ([each.own.shape for each in choice.values()] for choice in choices)
    indices = [each.index for each in choices[0].values()]
    return indices == list(range(len(indices))) and first not in others


def _choices(items: list[int], count: int) -> list[tuple[int, ...]]:
    is_few = math.perm(len(items), count) <= _MOST_ORDERS
    return list(itertools.permutations(items, count)) if is_few else []


def _linked(pairing: Pairing, place: int, index: int, any_size: bool) -> Link:
    if found := link(pairing.ports[place], pairing.own[index], index, any_size=any_size):
        return found
    raise _other_tensors(pairing)


def _is_cache(port: Port, side: Side) -> bool:
    return bool((names.past_of if side == "input" else names.present_of)(port.name))


def _is_supplied(port: Port) -> bool:
    return names.plain(port.name) in names.SUPPLIED or _is_cache(port, "input")


def _ambiguity(pairing: Pairing, place: int, guess: Link) -> Misfit:
    name, side = pairing.title(place), pairing.side
    cure = f"Say what goes where, as in --map {name}={pairing.own_title(guess.index)}."
    if side == "output":
        cure += f" To leave it out, give --map {name}="
    return pairing.misfit(f"nothing says which of the model's {side}s {name} is.", cure)


def _other_tensors(pairing: Pairing) -> Misfit:
    verb = "takes" if pairing.side == "input" else "gives"
    return pairing.misfit(f"it {verb} other {pairing.side}s than the model.", _CURES[pairing.side])
