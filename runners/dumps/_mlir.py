"""MLIR text in the torch dialect, or with ONNX operators as iree-import-onnx writes them."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from runparity import UsageError

from . import _aten
from ._dialect import STRING, Dialect, Inventory, Operator, comment

_BYTECODE = b"ML\xefR"
_SIGN = re.compile(r'!torch\.v?tensor|"onnx\.[A-Z]\w*"\s*\(')
_ONNX = r"[A-Z]\w*+"
# The namespaces left out hold constants, lists, attributes and copies between tensor types.
_TORCH = r"(?!(?:constant|prim|v?tensor|onnx\w*|copy|overwrite|global_slot)\.)\w++\.[\w.]++"
_NAME = rf"(?:onnx\.{_ONNX}|torch\.{_TORCH})"
# Each choice starts with a literal and has no group, which makes the scan several times faster.
_OPERATOR = (
    r'torch\.operator "[\w.]++"'
    rf'|"{_NAME}"\s*+\(|name(?<!\wname) = "{_NAME}"'
    rf"|onnx(?<![\w.!#@%<]onnx)\.{_ONNX}|torch(?<![\w.!#@%<]torch)\.{_TORCH}"
)
_MATCHED = re.compile(rf'torch\.operator "([\w.]+)|(?:name = "|"(?=.*\($))?({_NAME})', re.DOTALL)
_BOOKKEEPING = re.compile(
    r"onnx\.Constant$|torch\.aten\.(_assert|sym_constrain|Int\.|Bool\.)"
    # Arithmetic on sizes.
    r"|torch\.aten\.(size|add|sub|mul|floordiv|remainder|neg|eq|ne|[lg][te])\.int$"
)


class Mlir(Dialect):
    title = "torch or ONNX-dialect MLIR"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if not text and path.is_file():
            with path.open("rb") as file:
                if file.read(len(_BYTECODE)) == _BYTECODE:
                    raise UsageError(f"{path} is MLIR bytecode. Print it as text, with iree-opt.")
        if not _SIGN.search(text):
            return None
        found = re.findall(f"{_OPERATOR}|{STRING}|{comment('//', text)}", text)
        counts: Counter[str] = Counter()
        for token, calls in Counter(found).items():
            if operator := _MATCHED.match(token):
                counts[operator[1] or operator[2]] += calls
        operators = [Operator(n, calls, _parts(n)) for n, calls in counts.items()]
        is_onnx = any(name.startswith("onnx.") for name in counts)
        return Inventory("torch-mlir-onnx" if is_onnx else "torch-mlir", operators)

    def spell(self, name: str, is_exported: bool) -> str | None:
        if is_exported:
            # A refused compile records nothing lowered, and must count as well.
            is_counted = _aten.spell(name, is_exported)
            return f"torch.{name.removesuffix('.default')}" if is_counted else None
        return name if name.startswith(("torch.", "onnx.")) and _parts(name) else None


def _parts(name: str) -> tuple[str, ...]:
    return () if _BOOKKEEPING.match(name) else (name.removesuffix(".default"),)
