"""A log with a printed FX graph, in the Edge dialect of ExecuTorch or in ATen."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from . import _aten
from ._dialect import Dialect, Inventory, comment, plain_operators

_EDGE = "executorch_exir_dialects_edge__ops_"
# Without `call_function` before it, which the first line of a log may have lost.
_NODE = re.compile(r"\[target=((?:torch|executorch|_?operator|math)\.[\w.]++)\]\s*+\(args")
_CALL = rf"= (torch\.ops\.[\w.]++|{_EDGE}\w++)\("
_MISSING = re.compile(r"Missing out variants: \{('[^{}]{1,2000})\}")


class GraphLog(Dialect):
    title = "an ExecuTorch graph log"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        targets = Counter(_NODE.findall(text))
        notes = _notes_on_nodes(text) if targets else []
        if not targets and "def forward(" in text:
            # The form that print(program) gives.
            targets = Counter(re.findall(f"{comment('#', text)}|{_CALL}", text))
            del targets[""]
        if not targets:
            return None
        dotted = {name.replace(".", "_"): name for name in recorded}
        counts: Counter[str] = Counter()
        for target, calls in targets.items():
            counts[_name(target, dotted)] += calls
        if missing := _MISSING.search(text):
            names = sorted(re.findall(r"'([^']+)'", missing[1]))
            notes.append(f"The log says that these have no out variant: {', '.join(names)}.")
        dialect = "executorch-edge" if any("executorch" in name for name in targets) else "aten"
        return Inventory(dialect, plain_operators(counts, _aten.BOOKKEEPING), notes)

    def spell(self, name: str, is_exported: bool) -> str | None:
        return _aten.spell(name, is_exported)


def _notes_on_nodes(text: str) -> list[str]:
    graphs = text.count("graph():") - text.count("lowered graph():")
    if "graph():" not in text[: text.index("[target=")]:
        return ["The top of the graph is cut off, so the counts are of the rest."]
    return [f"The log holds {graphs} graphs, and the counts are their sum."] if graphs > 1 else []


def _name(target: str, dotted: dict[str, str]) -> str:
    """Printed code spells the dots of an Edge operator as underscores."""
    if not target.startswith(_EDGE):
        return _aten.target_name(target)
    flat = target.removeprefix(_EDGE)
    parts = re.fullmatch(r"(aten|quantized_decomposed|dim_order_ops|[^_]+)_(\w+)_([^_]+)", flat)
    return dotted.get(flat) or (".".join(parts.groups()) if parts else flat)
