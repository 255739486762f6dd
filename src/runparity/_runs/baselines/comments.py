"""Which entry each comment in a baseline file belongs to."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runparity._base.errors import UsageError
from runparity._base.files import canonical_key
from runparity._runs.baselines.reading import is_cell


@dataclass
class Remarks:
    """The comments of one entry. All those of a group share the list `of_group`."""

    of_group: list[str] = field(default_factory=list)
    above: list[str] = field(default_factory=list)
    beside: str = ""


@dataclass
class Comments:
    """`failures` and `solo` have one item for each entry, in the file's order."""

    opening: list[str] = field(default_factory=list)
    failures: list[Remarks] = field(default_factory=list)
    solo: list[Remarks] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)


class _Statement(NamedTuple):
    """A header, or a key with its value. A blank line parts the comments `apart` from it."""

    data: dict[str, Any]
    is_header: bool
    apart: list[str]
    above: list[str]
    beside: list[str]


def comments_of(text: str, source: object) -> Comments:
    """The text is a valid baseline, of any format."""
    comments, table, group = Comments(), "", list[str]()
    cells: dict[str, Remarks] = {}
    for data, is_header, apart, above, beside in _statements(text):
        if not data:
            (comments.closing if table else comments.opening).extend([*apart, *above])
            continue
        ((key, value),) = data.items()
        is_array = isinstance(value, list)
        if not (table or is_header or canonical_key(key) == "format") or (
            is_header and value not in ({}, [{}]) and table != "old"
        ):
            raise UsageError(f"{source}: accept can only edit entries that have a line each.")
        if not table:
            comments.opening += apart if is_header else [*apart, *above, *beside]
            apart = []
        if is_header and value in ({}, [{}]):
            table, group, cells = canonical_key(key), [], {}
            if is_array and table != "known":
                # Before format 3, each entry was a table.
                entries = comments.solo if table == "solo" else comments.failures
                entries.append(Remarks(above=group))
                table = "old"
        if not is_header and (table == "solo" or (table == "known" and is_cell(key))):
            group += apart
            if key not in cells:
                cells[key] = Remarks(group)
                (comments.solo if table == "solo" else comments.failures).append(cells[key])
            cells[key].above += above
            cells[key].beside = " ".join(filter(None, [cells[key].beside, *beside]))
        elif table:
            group += [*apart, *above, *beside]
    return comments


def _statements(text: str) -> Iterator[_Statement]:
    """The last has no data, only the comments at the end."""
    apart: list[str] = []
    above: list[str] = []
    lines: list[str] = []
    for line in text.split("\n"):
        if lines or line.strip()[:1] not in ("", "#"):
            lines.append(line)
        elif line.strip():
            above.append(line.strip())
        else:
            apart, above = [*apart, *above], []
        if lines and (data := _parsed(whole := "\n".join(lines))):
            is_header = whole.lstrip().startswith("[")
            yield _Statement(data, is_header, apart, above, _comments_within(whole))
            apart, above, lines = [], [], []
    yield _Statement({}, False, apart, above, [])


def _comments_within(statement: str) -> list[str]:
    """A # starts a comment where the text before it is whole TOML."""
    starts = (match.start() for match in re.finditer("#", statement))
    return next(([statement[at:].rstrip()] for at in starts if _parsed(statement[:at])), [])


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return None
