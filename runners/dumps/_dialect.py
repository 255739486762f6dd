"""What a reader gives to `runparity coverage`, and the patterns that readers of text share."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

# The closing quote is optional, so that a damaged file is still read in one pass.
STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
MAX_GRAPH_BYTES = 128 * 2**20


class Operator(NamedTuple):
    """`parts` are the recorded operators that it stands for. Bookkeeping has none.

    `dtypes` are those that it computes in, where the format shows them.
    """

    name: str
    calls: int
    parts: Sequence[str]
    dtypes: Sequence[str] = ()


class Inventory(NamedTuple):
    """`calls` are worded as a cell's are. `runner` is the one for which a file was built."""

    dialect: str
    operators: Sequence[Operator]
    notes: Sequence[str] = ()
    calls: Sequence[str] = ()
    runner: str = ""


class Dialect:
    """One format. `title` names it to a user whose file has none that is known."""

    title: str
    # Whether lowered graphs count only for operators that no exported graph holds.
    prefers_exported = False

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        """Return None for another format. `text` is empty for a folder or a binary file.

        `recorded` are the names that `spell` has given to the operators of all known cases.
        """
        raise NotImplementedError

    def spell(self, name: str, is_exported: bool) -> str | None:
        """A name from a cell's `ops` or `lowered_ops` as a part, or None if it can be none."""
        raise NotImplementedError


def plain_operators(counts: Counter[str], bookkeeping: re.Pattern[str]) -> list[Operator]:
    """Operators that stand for themselves."""
    return [
        Operator(name, calls, () if bookkeeping.match(name) else (name,))
        for name, calls in counts.items()
        if name
    ]


def comment(marker: str, text: str) -> str:
    """The pattern of a comment. In a text that has lost its line breaks, none has an end."""
    return rf"{marker}[^\n]*+" if text.strip().count("\n") > 1 else f"{marker}(?!)"
