"""The operators of each row: as exported, and as each runner's compile lowered them."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from runparity._api.records import Run
from runparity._base.errors import UsageError
from runparity._base.plugins import data_folder

FORMAT = 1
EXPORTED = ""

Graph = tuple[str, ...]


def shipped_index() -> Path:
    return data_folder() / "coverage.json"


@dataclass
class Index:
    """`rows` hold a graph for EXPORTED and for each runner that compiled. It holds no verdict."""

    rows: dict[str, dict[str, Graph]] = field(default_factory=lambda: defaultdict(dict))
    versions: dict[str, str] = field(default_factory=dict)

    def learn(self, run: Run) -> None:
        for cell in run.cells:
            if cell.ops:
                self.rows[cell.row][EXPORTED] = tuple(cell.ops)
            if cell.lowered_ops:
                self.rows[cell.row][cell.runner] = tuple(cell.lowered_ops)
        self.versions |= {each.runner: each.version for each in run.environments.values()}

    @classmethod
    def load(cls, path: Path) -> "Index":
        index = cls()
        try:
            stored = json.loads(path.read_bytes())
            names, index.versions = stored["operators"], stored["versions"]
            columns = [EXPORTED, *index.versions]
            for case, groups in stored["cases"].items():
                for dtypes, graphs in groups.items():
                    named = [tuple(names[number] for number in graph) for graph in graphs]
                    for dtype in dtypes.split():
                        pairs = zip(columns, named, strict=False)
                        index.rows[f"{case}-{dtype}"] = {c: graph for c, graph in pairs if graph}
        except (OSError, ValueError, LookupError) as error:
            raise UsageError(f"cannot read {path}: {error}. Install runparity again.") from None
        return index

    def as_json(self) -> str:
        """A line for each case. Operators are numbered, and dtypes with equal graphs share them."""
        names = sorted({name for row in self.rows.values() for g in row.values() for name in g})
        numbers = {name: number for number, name in enumerate(names)}
        runners = sorted({column for row in self.rows.values() for column in row} - {EXPORTED})
        cases: dict[str, dict[tuple[Graph, ...], list[str]]] = defaultdict(dict)
        for row, graphs in sorted(self.rows.items()):
            case, _, dtype = row.rpartition("-")
            key = tuple(graphs.get(column, ()) for column in (EXPORTED, *runners))
            cases[case].setdefault(key, []).append(dtype)
        lines = []
        for case, groups in cases.items():
            numbered = {
                " ".join(dtypes): [[numbers[name] for name in graph] for graph in graphs]
                for graphs, dtypes in groups.items()
            }
            lines.append(f"{json.dumps(case)}:{json.dumps(numbered, separators=(',', ':'))}")
        versions = {runner: self.versions.get(runner, "") for runner in runners}
        head = json.dumps({"format": FORMAT, "versions": versions, "operators": names}, indent=0)
        return head.removesuffix("\n}") + ',\n"cases": {\n' + ",\n".join(lines) + "\n}}\n"
