"""From what the user names to its operators and calls: a model, a built file, or a dump."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._check.request import Request
from runparity._check.source import parse_source
from runparity._coverage.dump import Dialect, Inventory, Operator, read_dump
from runparity._runs.defects.failures import parse_calls
from runparity._setup.artifacts import parse_artifact

# Without a function, a .py file is a dump: some compilers print their graphs as Python.
_MODEL = re.compile(r"hf:.*|.*\.py:.*", re.IGNORECASE | re.DOTALL)


@dataclass
class Graph:
    """`calls` has the first module that makes each, if known. A dump may not show its calls.

    `runner` is the one for which a file was built.
    """

    dialect: Dialect
    name: str
    operators: Sequence[Operator]
    notes: list[str]
    calls: dict[str, str] = field(default_factory=dict)
    runner: str = ""

    def dtypes(self) -> dict[str, set[str]]:
        """Those in which each operator computes. None, where the graph does not say."""
        by_op: dict[str, set[str]] = {}
        for call in parse_calls(list(self.calls)):
            by_op.setdefault(call.op, set()).add(call.dtype)
        return {
            each.name: {*getattr(each, "dtypes", ())}
            or by_op.get("".join(each.name.split(".")[1:2]).strip("_"), set())
            for each in self.operators
        }


def read_graph(
    written: str,
    inputs: Sequence[str],
    dtypes: Sequence[str],
    recorded: Callable[[Dialect], Collection[str]],
) -> Graph:
    path = Path(written).expanduser()
    if _MODEL.fullmatch(written):
        printed, calls = _exported(written, inputs, dtypes)
        dialect, inventory = read_dump(path, recorded, printed)
        return Graph(dialect, inventory.dialect, inventory.operators, [], calls)
    if not path.exists() and re.search("[,:]", written):
        path = Path(parse_artifact(written).path)
    graph = _as_graph(*read_dump(path, recorded))
    if path.suffix.lower() == ".pt2":
        try:
            _, graph.calls = _exported(str(path), inputs, dtypes)
        except UsageError as error:
            graph.notes.append(f"Its known defects are not listed, as it does not load: {error}")
    elif inputs:
        raise UsageError(f"--inputs is for exporting a model, and {path} has its graph. Drop it.")
    return graph


def _as_graph(dialect: Dialect, inventory: Inventory) -> Graph:
    """A third party's reader need give neither calls nor a runner."""
    calls = dict.fromkeys(getattr(inventory, "calls", ()), "")
    runner = getattr(inventory, "runner", "")
    return Graph(dialect, inventory.dialect, inventory.operators, [*inventory.notes], calls, runner)


def _exported(
    written: str, inputs: Sequence[str], dtypes: Sequence[str]
) -> tuple[str, dict[str, str]]:
    source = parse_source(written)
    from runparity._coverage.model import export_model

    request = Request(source, [str(Path(each).expanduser().absolute()) for each in inputs])
    return export_model(request, source.dtypes([dtype for dtype in dtypes if "float" in dtype]))
