"""Plain columns of text, with users' and toolchains' words kept as text."""

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_GAP = 2
_LONGEST_QUOTE = 300


def printable(text: str) -> str:
    return _ESCAPES.sub("", text)


def first_line(text: str) -> str:
    """As much of a message as fits into another."""
    return text.partition("\n")[0][:_LONGEST_QUOTE]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def line(text: str, style: str = "") -> Text:
    """For text that may be a user's."""
    return Text(printable(text), style)


def columns(rows: Sequence[Sequence[Text | str]]) -> list[Text]:
    """Never wrapped or cut, so that ids can be copied and searched for."""
    cells = [[c if isinstance(c, Text) else Text(printable(c)) for c in row] for row in rows]
    widths = [max(cell_len(c.plain) for c in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = Text()
        for cell, width in zip(row, widths, strict=True):
            line.append_text(cell).append(" " * (width - cell_len(cell.plain) + _GAP))
        line.rstrip()
        lines.append(line)
    return lines


def show(lines: Iterable[Text]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        line.plain = line.plain.encode(console.encoding, "replace").decode(console.encoding)
        console.print(line)
