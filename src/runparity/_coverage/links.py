"""From the operators of a dialect to the rows that exercise them."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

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
    operators: Sequence[Operator], index: Index, dialect: Dialect, dtypes: Collection[str]
) -> list[Link]:
    by_part = _rows_by_part(index, dialect, dtypes)

    @functools.cache
    def rows_of(parts: frozenset[str]) -> Rows:
        sizes = sorted((size, row) for part in parts for row, size in by_part[part].items())
        rows: Rows = {}
        for size, row in sizes:
            rows.setdefault(row, size)
        return rows

    return [
        Link(
            operator,
            rows_of(frozenset(by_part.keys() & {*operator.parts})),
            [part for part in operator.parts if part not in by_part],
            {part: by_part.get(part, {}) for part in operator.parts},
        )
        for operator in sorted(operators, key=lambda each: (-each.calls, each.name))
    ]


def _rows_by_part(index: Index, dialect: Dialect, dtypes: Collection[str]) -> dict[str, Rows]:
    spell = functools.cache(dialect.spell)
    found: dict[str, Rows] = defaultdict(dict)
    exported: dict[str, Rows] = defaultdict(dict)
    for row, graphs in index.rows.items():
        if dtypes and row.rpartition("-")[2] not in dtypes:
            continue
        least = sum(not name.startswith(_GUARDS) for name in graphs.get(EXPORTED, ()))
        for column, graph in graphs.items():
            parts = {part for name in graph if (part := spell(name, column == EXPORTED))}
            into = exported if column == EXPORTED and dialect.prefers_exported else found
            size = max(len(parts), least)
            for part in parts:
                into[part][row] = min(size, into[part].get(row, size))
    return {**found, **exported}
