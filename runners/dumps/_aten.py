"""ATen's operators, as a cell spells them: `aten.add.Tensor`."""

import re

BOOKKEEPING = re.compile(
    r"(operator|math)\.|sym_\w+$|aten\.(_assert|sym_constrain)"
    r"|higher_order\.(executorch_call_delegate|wrap_with_)"
)
_PREFIX = re.compile(
    r"(torch\.ops|executorch\.exir\.dialects\.(edge|backend)\._ops|torch)\.|_(?=operator\.)"
)
_LOWERED = re.compile(r"(?!torch\.|relax\.|onnx\.)\w+\.\w+\.\w+")


def target_name(target: str) -> str:
    """From the target of a graph's node, in the ATen or the Edge dialect."""
    prefix = _PREFIX.match(target)
    return target[prefix.end() :] if prefix else target


def spell(name: str, is_exported: bool) -> str | None:
    """A refused compile records nothing lowered, so the exported operators count too."""
    is_aten = is_exported or _LOWERED.fullmatch(name)
    return name if is_aten and not BOOKKEEPING.match(name) else None
