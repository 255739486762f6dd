"""From the operators of a dialect to the rows that exercise them."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runparity._base.dtypes import NATIVE
from runparity._coverage.dump import Dialect, Operator
from runparity._runs.operator_index import EXPORTED, Index

# For each row, how many distinct operators it holds: as exported or in the dialect, if more.
Rows = dict[str, int]
_GUARDS = ("aten._assert", "aten.sym_")


@dataclass
class Link:
    """`rows` come narrowest first. `uncovered` are the parts that no row holds."""

    operator: Operator
    rows: Rows
    uncovered: list[str]
    by_part: dict[str, Rows]


def vocabulary(index: Index, dialect: Dialect) -> set[str]:
    graphs = {(g, column == EXPORTED) for row in index.rows.values() for column, g in row.items()}
    recorded = {(name, is_exported) for graph, is_exported in graphs for name in graph}
    return {part for each in recorded if (part := dialect.spell(*each))}


def link(
    operators: Sequence[Operator],
    index: Index,
    dialect: Dialect,
    dtypes: Collection[str],
    own_dtypes: Mapping[str, Collection[str]],
) -> list[Link]:
    """`dtypes` are those asked for. Without any, each operator gets the cases of its own."""
    by_part = _rows_by_part(index, dialect, dtypes)
    # The integers inside a float32 model are in that model's float32 case.
    of_graph = frozenset({NATIVE}.union(*own_dtypes.values()))

    @functools.cache
    def in_dtypes(part: str, own: frozenset[str]) -> Rows:
        rows = by_part.get(part, {})
        choices = ({r: n for r, n in rows.items() if _dtype(r) in each} for each in (own, of_graph))
        return next(filter(None, choices), {}) if own else rows

    @functools.cache
    def rows_of(parts: frozenset[str], own: frozenset[str]) -> Rows:
        sizes = sorted((n, row) for part in parts for row, n in in_dtypes(part, own).items())
        rows: Rows = {}
        for size, row in sizes:
            rows.setdefault(row, size)
        return rows

    def linked(operator: Operator) -> Link:
        own = frozenset(() if dtypes else own_dtypes[operator.name])
        each = {part: in_dtypes(part, own) for part in operator.parts}
        uncovered = [part for part, rows in each.items() if not rows]
        return Link(
            operator, rows_of(frozenset(each.keys() & by_part.keys()), own), uncovered, each
        )

    return list(map(linked, sorted(operators, key=lambda each: (-each.calls, each.name))))


def _dtype(row: str) -> str:
    return row.rpartition("-")[2]


def _rows_by_part(index: Index, dialect: Dialect, dtypes: Collection[str]) -> dict[str, Rows]:
    spell = functools.cache(dialect.spell)
    found: dict[str, Rows] = defaultdict(dict)
    exported: dict[str, Rows] = defaultdict(dict)
    for row, graphs in index.rows.items():
        if dtypes and _dtype(row) not in dtypes:
            continue
        least = sum(not name.startswith(_GUARDS) for name in graphs.get(EXPORTED, ()))
        for column, graph in graphs.items():
            parts = {part for name in graph if (part := spell(name, column == EXPORTED))}
            into = exported if column == EXPORTED and dialect.prefers_exported else found
            size = max(len(parts), least)
            for part in parts:
                into[part][row] = min(size, into[part].get(row, size))
    return {**found, **exported}
