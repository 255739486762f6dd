"""Core ML's MIL: as text, and in the protobuf of an .mlpackage."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from runparity import UsageError

from ._dialect import MAX_GRAPH_BYTES, STRING, Dialect, Inventory, comment, plain_operators

_DIALECT = "coreml-mil"
_BOOKKEEPING = re.compile(r"const$")
_NAME = r"[a-z][a-z0-9_]*+"
# The text of a compiled model, or what coremltools prints.
_SIGN = re.compile(rf"\)\s?\[name = (?:string|tensor<string)|\) = {_NAME}\(\w+=\(?%")
# An operator takes named arguments or none. A typed value, such as fp16(1), takes one unnamed.
_CALL = rf"\b({_NAME})\(\s*+(?:\)(?!\s*+\{{)|\w++\s*+=)"

# Field numbers of Model.proto and MIL.proto, as paths from one message to those within it.
_SUBMODELS = ((202, 1), (200, 1, 1), (201, 1, 1))
_MAIN_BLOCKS = (502, 2, 2, 3, 2)
_OPERATIONS, _TYPE, _BLOCKS = 3, 1, 4
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5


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
            counts = Counter(_in_model(memoryview(spec.read_bytes())))
        except (OSError, ValueError, IndexError, RecursionError):
            raise UsageError(
                f"{path} is cut off or damaged. Expected a whole .mlpackage folder, with "
                "Data/com.apple.CoreML/model.mlmodel in it."
            ) from None
        if not counts:
            raise UsageError(f"{path} holds no ML program. Convert with convert_to='mlprogram'.")
        return Inventory(_DIALECT, plain_operators(counts, _BOOKKEEPING))


def _in_model(model: memoryview) -> Iterator[str]:
    for path in _SUBMODELS:
        for inner in _within(model, *path):
            yield from _in_model(inner)
    for block in _within(model, *_MAIN_BLOCKS):
        yield from _in_block(block)


def _in_block(block: memoryview) -> Iterator[str]:
    for operation in _within(block, _OPERATIONS):
        for number, value in _fields(operation):
            if number == _TYPE:
                yield str(value, "utf-8")
            elif number == _BLOCKS:
                yield from _in_block(value)


def _within(message: memoryview, first: int, *rest: int) -> Iterator[memoryview]:
    for number, value in _fields(message):
        if number == first:
            yield from _within(value, *rest) if rest else [value]


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The fields that hold a string or a message."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key < 8 or key & 7 not in (_VARINT, _FIXED_64, _SIZED, _FIXED_32):
            raise ValueError("not a protobuf")
        if key & 7 == _VARINT:
            _, at = _varint(message, at)
        elif key & 7 == _SIZED:
            size, at = _varint(message, at)
            yield key >> 3, message[at : at + size]
            at += size
        else:
            at += 8 if key & 7 == _FIXED_64 else 4
    if at > len(message):
        raise ValueError("cut off")


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("not a varint")
