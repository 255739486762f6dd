"""A baseline file to edit. It is written in the present format, with its author's comments."""

import codecs
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._base.files import read_text, write_atomically
from runparity._runs.baselines.comments import Remarks, comments_of
from runparity._runs.baselines.entries import EVERY_VECTOR, Entry, Group, Solo, cell_key
from runparity._runs.baselines.notation import spell
from runparity._runs.baselines.reading import FORMAT, is_cell, parse_baseline

_NEW_FILE = "# Known failures. `runparity accept` rewrites entries and keeps comments.\n"


@dataclass(eq=False)
class Line:
    entry: Entry | Solo
    remarks: Remarks = field(default_factory=Remarks)


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path) if path.exists() else _NEW_FILE
        contents = parse_baseline(text, path)
        self._comments = comments_of(text, path)
        self._is_older = contents.format < FORMAT
        self.lines: dict[str, list[Line]] = {}
        entries: list[Entry | Solo] = [*contents.failures, *contents.solo]
        remarks = [*self._comments.failures, *self._comments.solo]
        for entry, own in zip(entries, remarks, strict=True):
            self.add(Line(entry, own))
        self._original = self._text()

    def add(self, line: Line) -> None:
        self.lines.setdefault(cell_key(line.entry.cell), []).append(line)

    def remove(self, line: Line) -> None:
        self.lines[cell_key(line.entry.cell)].remove(line)

    def save(self, *, upgrades: bool, creates: bool) -> bool:
        """Return whether the file was written. It keeps its line endings and its BOM.

        Without a change, `upgrades` rewrites an older format, and `creates` writes a missing file.
        """
        text = self._text()
        is_due = (upgrades and self._is_older) or (creates and not self.path.exists())
        if text == self._original and not is_due:
            return False
        for line in (line for same in self.lines.values() for line in same):
            if not is_cell(line.entry.cell):
                raise UsageError(
                    f"{self.path}: {line.entry.cell!r} is no cell's id, which starts with its "
                    "suite and a slash. Correct that entry, or remove it."
                )
        old = self.path.read_bytes() if self.path.exists() else b""
        data = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode(errors="replace")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        bom = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
        write_atomically(self.path.resolve(), bom + data)
        return True

    def _text(self) -> str:
        # TOML allows a key once in a table, so a cell's second entry starts another.
        groups: dict[tuple[Group, int], list[Line]] = defaultdict(list)
        seen: Counter[tuple[Group, str]] = Counter()
        solo: dict[str, Line] = {}
        lines = (line for same in self.lines.values() for line in same)
        for line in sorted(lines, key=lambda line: line.entry.cell):
            if isinstance(entry := line.entry, Solo):
                solo.setdefault(entry.cell, line)
            else:
                groups[entry.group, seen[entry.group, entry.cell]].append(line)
                seen[entry.group, entry.cell] += 1
        parts = [[*self._comments.opening, f"format = {FORMAT}"]]
        for group, number in sorted(groups, key=lambda key: (not key[0].defect, key)):
            settings = [f"{key} = {_quoted(text)}" for key, text in group._asdict().items() if text]
            parts.append(list(_table(["[[known]]", *settings], groups[group, number])))
        parts.append(list(_table(["[solo]"], list(solo.values()))) if solo else [])
        parts.append(self._comments.closing)
        return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def _table(header: Sequence[str], lines: Sequence[Line]) -> Iterator[str]:
    for comments in dict.fromkeys(tuple(line.remarks.of_group) for line in lines):
        yield from comments
    yield from header
    for line in lines:
        yield from line.remarks.above
        yield f"{_quoted(line.entry.cell)} = {_value(line.entry)}  {line.remarks.beside}".rstrip()


def _value(entry: Entry | Solo) -> str:
    if isinstance(entry, Solo):
        return _quoted(entry.reason)
    written = {name: _quoted(spell(failure)) for name, failure in entry.vectors.items()}
    if written.keys() == {EVERY_VECTOR}:
        return written[EVERY_VECTOR]
    return f"{{ {', '.join(f'{_key(name)} = {text}' for name, text in written.items())} }}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)


def _quoted(text: str) -> str:
    """TOML reads JSON's strings, apart from the character DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
