"""A log with a printed FX graph, in the Edge dialect of ExecuTorch or in ATen."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from . import _aten
from ._dialect import Dialect, Inventory, comment

_EDGE = "executorch_exir_dialects_edge__ops_"
# Without `call_function` before it, which the first line of a log may have lost.
_NODE = re.compile(r"\[target=(?<!module\[target=)(?<!method\[target=)([\w.]++)\]\s*+\(args")
# The module of an exported program checks its inputs in _guards_fn.
_OPAQUE = re.compile(r"(call_module|call_method)\[target=(?!_guards_fn)")
_CALL = rf"= (torch\.ops\.[\w.]++|{_EDGE}\w++)\("
_MISSING = re.compile(r"Missing out variants: \{('[^{}]{1,2000})\}")


class GraphLog(Dialect):
    title = "an ExecuTorch graph log"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        targets = Counter(_NODE.findall(text) + _OPAQUE.findall(text))
        graphs = text.count("graph():") - text.count("lowered graph():")
        notes = _notes_on_nodes(text, graphs) if targets else []
        if not targets and "def forward(" in text:
            graphs = text.count("def forward(")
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
        if counts["call_module"] or counts["call_method"]:
            notes.append(
                "The graph calls modules or methods, whose operators it does not show. Give the "
                "graph of torch.export.export."
            )
        hidden = [name for name in counts if ".wrap_with_" in name and graphs < 2]
        hidden += [] if "lowered graph():" in text else [_aten.DELEGATE]
        return _aten.inventory(dialect, counts, hidden, notes)

    def spell(self, name: str, is_exported: bool) -> str | None:
        return _aten.spell(name, is_exported)


def _notes_on_nodes(text: str, graphs: int) -> list[str]:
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
