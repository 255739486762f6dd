"""Core ML's MIL: as text, and in the protobuf of an .mlpackage."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from runparity import UsageError

from ._converted import Node, Value, as_inventory
from ._dialect import MAX_GRAPH_BYTES, STRING, Dialect, Inventory, comment, plain_operators
from ._protobuf import first_text, number, texts, within

_DIALECT = "coreml-mil"
_BOOKKEEPING = re.compile(r"const$")
_NAME = r"[a-z][a-z0-9_]*+"
# The text of a compiled model, or what coremltools prints.
_SIGN = re.compile(rf"\)\s?\[name = (?:string|tensor<string)|\) = {_NAME}\(\w+=\(?%")
# An operator takes named arguments or none. A typed value, such as fp16(1), takes one unnamed.
_CALL = rf"\b({_NAME})\(\s*+(?:\)(?!\s*+\{{)|\w++\s*+=)"

# Field numbers of Model.proto and MIL.proto, as paths from one message to those within it.
_SUBMODELS = ((202, 1), (200, 1, 1), (201, 1, 1))
_FUNCTIONS, _FUNCTION_INPUTS, _FUNCTION_BLOCKS = (502, 2, 2), 1, (3, 2)
_OPERATIONS, _TYPE, _INPUTS, _OUTPUTS, _BLOCKS = 3, 1, 2, 3, 4
_KEY, _NAMES, _TENSOR = 1, (2, 1, 1), (2, 1)
_DATA = ("x", "a", "data", "values", "query")
_DTYPES = {1: "bool", 10: "float16", 11: "float32", 21: "int8", 22: "int16", 23: "int32"}
_DTYPES |= {31: "uint8", 32: "uint16"}


class MilText(Dialect):
    title = "MIL text"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if not _SIGN.search(text):
            return None
        counts = Counter(re.findall(f"{STRING}|{comment('//', text)}|{_CALL}", text))
        return Inventory(_DIALECT, plain_operators(counts, _BOOKKEEPING))

    def spell(self, name: str, is_exported: bool) -> str | None:
        return name if not is_exported and re.fullmatch(_NAME, name) else None


class MilPackage(MilText):
    """Walks the wire format, since importing coremltools imports torch and takes seconds."""

    title = "an .mlpackage"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        specs = sorted(path.glob("Data/*/*.mlmodel")) if path.is_dir() else []
        if not specs and path.suffix.lower() not in (".mlmodel", ".mlpackage"):
            if (path / "model.mil").is_file():
                raise UsageError(f"{path} is a compiled model. Name the model.mil in it.")
            return None
        spec = specs[0] if specs else path
        try:
            if spec.stat().st_size > MAX_GRAPH_BYTES:
                raise UsageError(
                    f"{spec} is over the limit of {MAX_GRAPH_BYTES // 2**20} MiB. Convert it to "
                    "an ML program, which keeps its weights apart."
                )
            nodes = list(_in_model(memoryview(spec.read_bytes())))
        except (OSError, ValueError, IndexError, RecursionError):
            raise UsageError(
                f"{path} is cut off or damaged. Expected a whole .mlpackage folder, with "
                "Data/com.apple.CoreML/model.mlmodel in it."
            ) from None
        if not nodes:
            raise UsageError(f"{path} holds no ML program. Convert with convert_to='mlprogram'.")
        found = as_inventory(_DIALECT, nodes, "coreml-sim")
        # The cases record MIL's own operators, which is a closer link than through ATen's.
        operators = [
            each._replace(parts=() if _BOOKKEEPING.match(each.name) else (each.name,))
            for each in found.operators
        ]
        return found._replace(operators=operators)


def _in_model(model: memoryview) -> Iterator[Node]:
    for path in _SUBMODELS:
        for inner in within(model, *path):
            yield from _in_model(inner)
    for function in within(model, *_FUNCTIONS):
        values = dict(map(_value, within(function, _FUNCTION_INPUTS)))
        for block in within(function, *_FUNCTION_BLOCKS):
            yield from _in_block(block, values)


def _in_block(block: memoryview, values: dict[str, Value]) -> Iterator[Node]:
    for operation in within(block, _OPERATIONS):
        bound = {
            first_text(entry, _KEY): texts(entry, *_NAMES) for entry in within(operation, _INPUTS)
        }
        # A map has no order, and the operands that hold data have these names.
        order = sorted(bound, key=lambda key: (key not in _DATA, key))
        inputs = [values[name] for key in order for name in bound[key] if name in values]
        outputs = dict(map(_value, within(operation, _OUTPUTS)))
        values |= outputs
        yield Node(first_text(operation, _TYPE), inputs, list(outputs.values()))
        for inner in within(operation, _BLOCKS):
            yield from _in_block(inner, values)


def _value(named: memoryview) -> tuple[str, Value]:
    dtype = _DTYPES.get(number(named, *_TENSOR, 1), "")
    return first_text(named, _KEY), Value(dtype, number(named, *_TENSOR, 2))
