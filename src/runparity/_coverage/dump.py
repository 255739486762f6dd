"""Opens a model's graph, and finds the dialect that reads it."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

from runparity._base.errors import UsageError
from runparity._base.plugins import registered

MAX_TEXT_BYTES = 128 * 2**20
MAX_OPERATORS = 20_000
_HEAD_BYTES = 4096
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MODELS = "A model is FILE.pt2, FILE.py:function or hf:NAME."
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Operator(Protocol):
    """`parts` are the recorded operators that it stands for. Bookkeeping has none."""

    name: str
    calls: int
    parts: Sequence[str]


class Inventory(Protocol):
    dialect: str
    operators: Sequence[Operator]
    notes: Sequence[str]


class Dialect(Protocol):
    """An entry point of the group `runparity.dumps` names a sequence of these."""

    title: str
    prefers_exported: bool

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None: ...

    def spell(self, name: str, is_exported: bool) -> str | None: ...


def read_dump(
    path: Path, recorded: Callable[[Dialect], Collection[str]], printed: str = ""
) -> tuple[Dialect, Inventory]:
    """With a graph that is `printed`, `path` only names it."""
    points = registered("dumps").values()
    dialects: list[Dialect] = [dialect for point in points for dialect in point.load()]
    if not (printed or path.is_file() or path.is_dir()):
        raise UsageError(f"there is no file {path}. Check the path. {_MODELS}")
    text = printed or ("" if path.is_dir() else _read_text(path))
    for dialect in dialects:
        if (inventory := dialect.read(path, text, recorded(dialect))) is None:
            continue
        if not inventory.operators:
            raise UsageError(f"{path} looks like {dialect.title}, but holds no operator.")
        if len(inventory.operators) > MAX_OPERATORS:
            raise UsageError(f"{path} has over {MAX_OPERATORS:,} distinct operators. Split it.")
        return dialect, inventory
    if path.suffix.lower().removeprefix(".") in registered("artifacts"):
        raise UsageError(
            f"coverage can read no graph from {path}. Give the model that it was made from. "
            f"{_MODELS}"
        )
    *others, last = (dialect.title for dialect in dialects)
    raise UsageError(
        f"{path} is in no format that coverage reads. Expected {', '.join(others)}, or {last}. "
        f"If it is text in another encoding, such as UTF-16, save it as UTF-8. {_MODELS}"
    )


def _read_text(path: Path) -> str:
    """Nothing for a binary file. Compression is told by the content, not by the name."""
    try:
        with path.open("rb") as file:
            magic = file.read(max(map(len, _OPENERS)))
        opener = next((o for start, o in _OPENERS.items() if magic.startswith(start)), open)
        with opener(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
            # A protobuf has no zero byte at its start, but has other control characters.
            if b"\0" in head or head.startswith(b"\x08"):
                return ""
            is_too_large = opener is open and path.stat().st_size > MAX_TEXT_BYTES
            data = b"" if is_too_large else head + file.read(MAX_TEXT_BYTES + 1 - len(head))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        problem = getattr(error, "strerror", None) or "its compression is cut off or damaged"
        raise UsageError(f"cannot read {path}: {problem}. Copy it again.") from None
    if is_too_large or len(data) > MAX_TEXT_BYTES:
        raise UsageError(
            f"{path} holds over {MAX_TEXT_BYTES // 2**20} MiB of text, which is the limit. Print "
            "the graph without its weights."
        )
    text = data.decode("utf-8-sig", "replace")
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
