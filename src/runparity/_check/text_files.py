"""The texts in a file of --inputs: its lines, or one column of CSV or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._base.files import canonical_key, read_text
from runparity._base.text import counted

TEXT_SUFFIXES = (".txt", ".csv", ".jsonl", ".ndjson")
_OTHER_COLUMNS = ("sentence", "prompt", "question", "query", "input", "content", "review")
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e)([._ -].*)?|copying|notice|changelog|citation|requirements|vocab|merges"
    r"|(.*[._ -])?(labels?|classes|(label|class)[_ -]?names)",
    re.IGNORECASE,
)
_MAX_SHOWN = 80

Note = Callable[[str], None]
_Texts = Iterator[tuple[int, str]]


def describes_data(file: Path) -> bool:
    """Such as README.txt and labels.txt, which come with samples and hold none."""
    return file.suffix.lower() in TEXT_SUFFIXES and bool(_ABOUT_THE_DATA.fullmatch(file.stem))


def read_texts(file: Path, note: Note) -> list[tuple[int, str]]:
    """Each with the number of the line on which it starts."""
    content, suffix = read_text(file), file.suffix.lower()
    if "\0" in content:
        raise UsageError(f"{file} holds NUL characters, as UTF-16 does. Save it as plain UTF-8.")
    if suffix == ".txt":
        found = _lines(content)
    else:
        found = (_from_csv if suffix == ".csv" else _from_json_lines)(file, content, note)
    texts = [(number, text.strip()) for number, text in found]
    empty = [number for number, text in texts if not text]
    if len(empty) == len(texts):
        raise UsageError(f"{file} holds no text. Write one sample on each line.")
    if empty:
        rows = counted(len(empty), "row")
        note(f"left out {rows} of {file.name} without text, such as line {empty[0]}")
    return [(number, text) for number, text in texts if text]


def _lines(content: str) -> _Texts:
    return ((number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip())


def _from_csv(file: Path, content: str, note: Note) -> _Texts:
    # Spreadsheets in many countries write semicolons.
    first = next((line for _, line in _lines(content) if line.strip(",;\t ")), "")
    rows = _rows(file, content, max(",;\t", key=first.count))
    if (top := next(rows, None)) is None:
        return
    start, header = top
    column = _text_column(file, start, header, "column", note)
    for number, row in rows:
        if len(row) > len(header):
            raise UsageError(
                f"{file}, line {number}: {len(row)} fields, but the header has {len(header)}. "
                "Put double quotes around a text that holds a comma or a semicolon."
            )
        # Files that were joined repeat their header.
        if row != header:
            yield number, row[column] if column < len(row) else ""


def _rows(file: Path, content: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Without empty rows, or the empty fields at a row's end."""
    reader = csv.reader(
        io.StringIO(content), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for row in reader:
            while row and not row[-1].strip():
                row.pop()
            if row:
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{file}, line {start}: not valid CSV ({error}). Check its double quotes."
        ) from None


def _from_json_lines(file: Path, content: str, note: Note) -> _Texts:
    for number, line in _lines(content):
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{file}, line {number}: not valid JSON ({error.msg}). Write one object on each "
                'line, as in {"text": "A sample."}'
            ) from None
        if isinstance(value, dict):
            value = list(value.values())[_text_column(file, number, list(value), "key", note)]
        if not isinstance(value, str | None):
            raise UsageError(
                f"{file}, line {number}: {json.dumps(value)[:_MAX_SHOWN]} is no text. Give each "
                'sample as a string, as in {"text": "A sample."}'
            )
        yield number, value or ""


def _text_column(file: Path, line: int, names: Sequence[str], kind: str, note: Note) -> int:
    keys = list(map(canonical_key, names))
    wanted = ("text",) if "text" in keys else _OTHER_COLUMNS
    found = [index for index, key in enumerate(keys) if key in wanted]
    if len(found) != 1:
        header = ", in a header on the first line" if kind == "column" else ""
        raise UsageError(
            f"{file}, line {line}: cannot tell which {kind} holds the samples, among "
            f"{', '.join(map(repr, names))[:_MAX_SHOWN] or 'none'}. Name just that one "
            f'"text"{header}.'
        )
    if len(names) > 1:
        note(f"only the {kind} {names[found[0]].strip()!r} of {file.name} was read")
    return found[0]
