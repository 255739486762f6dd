"""A baseline file as blocks of text, so that what is not changed stays as its author wrote it."""

import codecs
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from tomlkit.items import InlineTable

from runparity._base.errors import UsageError
from runparity._base.files import read_text, write_atomically
from runparity._runs.baselines.entries import Entry, Pin, Solo, cell_key, parse_baseline

_PREAMBLE = "# Known failures. `runparity accept` rewrites entries and keeps comments.\nformat = 1"
_FORMAT_LINE = re.compile(r"^([ \t]*format *= *)\d+", re.M | re.I)
# A block starts with the comments that stand directly above its header.
_BLOCK_START = re.compile(r"(?:^[ \t]*#.*\n)*^[ \t]*\[\[ *(?:failure|solo) *\]\]", re.M | re.I)


@dataclass
class Block:
    text: str
    entry: Entry | Solo

    @property
    def order(self) -> tuple[bool, str, str, str]:
        if isinstance(self.entry, Solo):
            return True, self.entry.cell, "", ""
        return False, self.entry.cell, self.entry.platform or "", self.entry.cpu_feature or ""

    @classmethod
    def of(cls, entry: Entry | Solo) -> "Block":
        lines = ["[[solo]]" if isinstance(entry, Solo) else "[[failure]]"]
        for key, value in entry.model_dump(exclude={"vectors"}).items():
            lines += [f"{key} = {tomlkit.item(value).as_string()}"] if value else []
        for name, pin in entry.vectors.items() if isinstance(entry, Entry) else ():
            lines.append(f"vectors.{tomlkit.key(name).as_string()} = {_inline(pin).as_string()}")
        return cls("\n".join(lines), entry)

    def rewritten(self, entry: Entry) -> "Block":
        """Comments beside or between the old lines move above the entry."""
        comments = [found for line in self.text.splitlines() if (found := _comment_of(line))]
        return Block("\n".join([*comments, Block.of(entry).text]), entry)


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path) if path.exists() else _PREAMBLE
        whole = parse_baseline(text, path)
        starts = [match.start() for match in _BLOCK_START.finditer(text)]
        if len(starts) != len(whole.failure) + len(whole.solo):
            raise UsageError(f"{path}: accept can only edit entries written as [[failure]] tables.")
        self._preamble = text[: starts[0] if starts else None].strip()
        self.blocks: dict[str, list[Block]] = {}
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            parsed = parse_baseline(text[start:end], path)
            self.add(Block(text[start:end].strip(), (parsed.failure or parsed.solo)[0]))
        self._format = whole.format if "format" in whole.model_fields_set else 1
        self._original = self._text()

    def add(self, block: Block) -> None:
        self.blocks.setdefault(cell_key(block.entry.cell), []).append(block)

    def remove(self, block: Block) -> None:
        self.blocks[cell_key(block.entry.cell)].remove(block)

    def save(self, even_if_empty: bool) -> bool:
        """Return whether the file was written. It keeps its line endings and its BOM."""
        text = self._text()
        if text == self._original and (self.path.exists() or not even_if_empty):
            return False
        old = self.path.read_bytes() if self.path.exists() else b""
        data = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode(errors="replace")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        bom = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
        write_atomically(self.path.resolve(), bom + data)
        return True

    def _text(self) -> str:
        blocks = sorted((b for same in self.blocks.values() for b in same), key=lambda b: b.order)
        entries = (block.entry for block in blocks if isinstance(block.entry, Entry))
        needed = max((entry.format for entry in entries), default=1)
        preamble = self._preamble
        if needed > self._format:
            preamble, found = _FORMAT_LINE.subn(rf"\g<1>{needed}", preamble)
            preamble = preamble if found else f"{preamble}\nformat = {needed}".strip()
        return "\n\n".join(filter(None, [preamble, *(b.text for b in blocks)])) + "\n"


def _inline(pin: Pin) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(pin.model_dump(exclude_defaults=True))
    return table


def _comment_of(line: str) -> str:
    """A # starts a comment where the text before it is whole TOML."""
    for match in re.finditer("#", line):
        try:
            tomllib.loads(line[: match.start()])
        except tomllib.TOMLDecodeError:
            continue
        return line[match.start() :].rstrip()
    return ""
