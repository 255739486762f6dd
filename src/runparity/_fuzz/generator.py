"""Graphs without end. Each depends only on its lineage and its number."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from runparity._fuzz.graph_facts import Values, tidied, values_of
from runparity._fuzz.messages import Lineage
from runparity._fuzz.parents import Parent, Parents
from runparity._fuzz.splicing import spliced
from runparity._fuzz.variations import VARIATIONS
from runparity._graph.graph import Graph
from runparity._workers.attempt import Failure
from runparity._workers.guard import in_pytorch
from runparity._workers.settings import DEFAULT_CELL_TIMEOUT

GRAPHS_A_ROUND = 60
_CHANGES = (1, 1, 2, 2, 3, 4)
_TRIES_A_CHANGE = 6
_SHARE_OF_SPLICES = 0.4
_LARGEST_GUEST = 16


@dataclass(frozen=True)
class Generated:
    """`tags` are those of its parents, and `history` says how it came from them."""

    number: int
    graph: Graph
    values: Values
    tags: tuple[str, ...] = ()
    history: tuple[str, ...] = ()


class Generator:
    def __init__(self, lineage: Lineage) -> None:
        self.seed, self._parents = lineage.seed, Parents(lineage)

    def notes(self) -> list[str]:
        return [f"{name} was not hunted: {flaw}" for name, flaw in self._parents.left_out.items()]

    def round(self, round: int) -> Iterator[Generated]:
        numbers = range(round * GRAPHS_A_ROUND, (round + 1) * GRAPHS_A_ROUND)
        return filter(None, map(self.make, numbers))

    def make(self, number: int) -> Generated | None:
        """None if no change gave a fair test, or one took PyTorch down."""
        hosts, guests = self._parents.of_round(number // GRAPHS_A_ROUND)
        if not hosts:
            return None
        rng, host = Random(f"{self.seed}/{number}"), hosts[number % len(hosts)]
        guests = [each for each in guests if len(each.graph.operators) <= _LARGEST_GUEST]
        made = Generated(number, host.graph, host.values, host.row.definition.tags, (host.row.id,))
        try:
            with in_pytorch(f"making {number}", "a variation", "reference", DEFAULT_CELL_TIMEOUT):
                for _ in range(rng.choice(_CHANGES)):
                    tries = (_changed(made, guests, rng) for _ in range(_TRIES_A_CHANGE))
                    made = next(filter(None, tries), made)
        except Failure:
            return None
        return made if made.history[1:] else None


def _changed(made: Generated, guests: list[Parent], rng: Random) -> Generated | None:
    tags = made.tags
    if guests and rng.random() < _SHARE_OF_SPLICES:
        other = rng.choice(guests)
        tags = tuple(dict.fromkeys([*tags, *other.row.definition.tags]))
        if rng.random() < 0.7:
            graph, what = spliced(made.graph, made.values, other.graph, rng), f"with {other.row.id}"
        else:
            graph, what = spliced(other.graph, other.values, made.graph, rng), f"in {other.row.id}"
    else:
        vary = rng.choice(VARIATIONS)
        graph, what = vary(made.graph, made.values, rng), vary.__name__.replace("_", " ")
    if graph is None or (values := values_of(graph := tidied(graph))) is None:
        return None
    return replace(made, graph=graph, values=values, tags=tags, history=(*made.history, what))
