"""ATen's operators, as a cell spells them: `aten.add.Tensor`."""

import re
from collections import Counter
from collections.abc import Sequence

from ._dialect import Inventory, plain_operators

BOOKKEEPING = re.compile(
    r"(operator|math)\.|sym_\w+$|aten\.(_assert|sym_constrain)"
    r"|higher_order\.(executorch_call_delegate|wrap_with_)"
)
DELEGATE = "higher_order.executorch_call_delegate"
_PREFIX = re.compile(
    r"(torch\.ops|executorch\.exir\.dialects\.(edge|backend)\._ops|torch)\.|_(?=operator\.)"
)
_LOWERED = re.compile(r"(?!torch\.|relax\.|onnx\.)\w+\.\w+\.\w+")


def target_name(target: str) -> str:
    """From the target of a graph's node, in the ATen or the Edge dialect."""
    prefix = _PREFIX.match(target)
    return target[prefix.end() :] if prefix else target


def inventory(
    dialect: str, counts: Counter[str], hidden: Sequence[str], notes: Sequence[str] = ()
) -> Inventory:
    """A call is bookkeeping only if its body is counted. The bodies of `hidden` are not."""
    operators = [
        operator._replace(parts=(operator.name,)) if operator.name in hidden else operator
        for operator in plain_operators(counts, BOOKKEEPING)
    ]
    missing = [
        f"The operators within {name} are not in the file. To count them, print "
        f"{'format_delegated_graph(graph_module)' if name == DELEGATE else 'the whole program'}."
        for name in hidden
        if name in counts
    ]
    return Inventory(dialect, operators, [*notes, *missing])


def spell(name: str, is_exported: bool) -> str | None:
    """A refused compile records nothing lowered, so the exported operators count too."""
    is_aten = is_exported or _LOWERED.fullmatch(name)
    return name if is_aten and not BOOKKEEPING.match(name) else None
