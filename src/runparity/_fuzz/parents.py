"""The rows of suites that generated graphs are made from."""

import functools
from random import Random
from typing import NamedTuple

import torch

from runparity._api.cases import Previous
from runparity._base.dtypes import NATIVE
from runparity._base.errors import UsageError
from runparity._cases.building import build_case
from runparity._cases.flatten import Arguments
from runparity._cases.suites import Row, find_rows
from runparity._engine.blame import Invalid, blaming
from runparity._fuzz.graph_facts import Values, tidied, values_or_flaw
from runparity._fuzz.messages import Lineage
from runparity._graph.graph import Graph
from runparity._graph.reading import read_graph
from runparity._jobs import job_for
from runparity._setup.config import FuzzSource
from runparity._workers.settings import DEFAULT_CELL_TIMEOUT

_HOSTS_A_ROUND = 6
_MOST_CALLS = 4
_REMEMBERED = 256


class Parent(NamedTuple):
    row: Row
    graph: Graph
    values: Values


class Parents:
    """Exporting a row costs more than making a graph, so a round has only a few parents."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._hosts = self._shuffled(find_rows(lineage.hosts)[0], "hosts")
        self._sources = [
            (self._shuffled(_rows_of(suite, source), suite), source.rows)
            for suite, source in lineage.sources.items()
        ]
        self._parent = functools.lru_cache(_REMEMBERED)(_parent)
        # The hosts that cannot be varied, each with the reason.
        self.left_out: dict[str, str] = {}

    def of_round(self, round: int) -> tuple[list[Parent], list[Parent]]:
        """Those that a graph may start from, and those that may be spliced in."""
        drawn = [row for rows, count in self._sources for row in _dealt(rows, count, round)]
        guests = [each for each in map(self._parent, drawn) if isinstance(each, Parent)]
        if not self._hosts:
            return guests, guests
        hosts = list(filter(None, map(self._host, _dealt(self._hosts, _HOSTS_A_ROUND, round))))
        if not (hosts or any(map(self._host, self._hosts))):
            name, flaw = next(iter(self.left_out.items()))
            raise UsageError(
                f"no case of {', '.join(self._lineage.hosts)} can be varied. In {name}, {flaw}. "
                "Give small cases with static shapes and ordinary values."
            )
        return hosts, guests

    def _host(self, row: Row) -> Parent | None:
        found = self._parent(row)
        if isinstance(found, Parent):
            return found
        self.left_out[row.id] = found
        return None

    def _shuffled(self, rows: list[Row], name: str) -> list[Row]:
        return Random(f"{self._lineage.seed}/{name}").sample(rows, len(rows))


def _rows_of(suite: str, source: FuzzSource) -> list[Row]:
    return [
        row
        for row in find_rows([suite])[0]
        if row.dtype in ("float32", NATIVE) and {*source.tags} <= {*row.definition.tags}
        if {*source.without}.isdisjoint(row.definition.tags)
    ]


def _dealt(rows: list[Row], count: int, round: int) -> list[Row]:
    return [rows[at % len(rows)] for at in range(round * count, (round + 1) * count) if rows]


def _parent(row: Row) -> Parent | str:
    """Or else why the row cannot be varied."""
    job = job_for(row)
    try:
        with blaming(job, DEFAULT_CELL_TIMEOUT, "export", "the case fails"):
            case = build_case(job.case, job.build)
            arguments = Arguments(case.example.calls[0])
            vector = arguments.flatten(case.example, case.dynamic_shapes is not None)
            vector.calls = vector.calls[:_MOST_CALLS]
            is_fed = any(isinstance(value, Previous) for call in vector.calls for value in call)
            if is_fed or case.dynamic_shapes is not None:
                return "it has dynamic shapes, or feeds its outputs back"
            graph = tidied(read_graph(case, arguments, [vector]))
            if any(type(tensor) is not torch.Tensor for tensor in graph.tensors().values()):
                return "it has tensors of a subclass"
            found = "a shape depends on values" if graph.dynamic else values_or_flaw(graph)
    except Invalid:
        return "it does not export"
    return found if isinstance(found, str) else Parent(row, graph, found)
