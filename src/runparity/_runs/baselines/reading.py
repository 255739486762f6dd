"""From the text of a baseline file to its entries."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from runparity._base.errors import UsageError, unknown
from runparity._base.files import Table, canonical_key, validate
from runparity._runs.baselines import notation
from runparity._runs.baselines.entries import EVERY_VECTOR, Contents, Entry, Group, Solo
from runparity._runs.baselines.migration import is_older, migrated
from runparity._runs.failure import Failure

FORMAT = 3


class _File(Table):
    format: int = FORMAT
    known: list[dict[str, Any]] = Field(default_factory=list)
    solo: dict[str, str] = Field(default_factory=dict)


def parse_baseline(text: str, source: object) -> Contents:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source} is not valid TOML: {error}. Correct that line.") from None
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise UsageError(f"{source} has the newer format {data['format']}. Upgrade runparity.")
    if is_older(data):
        return migrated(data, source)
    file = validate(_File, data, source)
    try:
        failures = [entry for table in file.known for entry in _entries(table)]
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
    return Contents(FORMAT, failures, [Solo(*pair) for pair in file.solo.items()])


def is_cell(key: str) -> bool:
    """Of a key in a group. The others are its settings."""
    return "/" in key


def _entries(table: Mapping[str, Any]) -> Iterator[Entry]:
    settings: dict[str, str] = {}
    for key, value in table.items():
        if is_cell(key):
            continue
        if (name := canonical_key(key)) not in Group._fields:
            problem = unknown("key", key, Group._fields)
            raise UsageError(f"{problem} A cell's id starts with its suite and a slash.")
        if name in settings:
            raise UsageError(f"{name!r} is set twice in one group. Keep one.")
        if not isinstance(value, str):
            raise UsageError(f"{key} = {value} is not text. Put it in quotes.")
        settings[name] = value.strip()
    group = Group(**settings)
    for cell in filter(is_cell, table):
        try:
            yield Entry(cell, _vectors(table[cell]), group)
        except UsageError as error:
            raise UsageError(f"{cell}: {error}") from None


def _vectors(value: object) -> dict[str, Failure]:
    written = value if isinstance(value, dict) else {EVERY_VECTOR: value}
    if not (written and all(isinstance(text, str) for text in written.values())):
        raise UsageError(
            'give one failure in quotes, or one for each vector, as in { "v1.png" = "FAILURE" }.'
        )
    return {name: notation.parse(text) for name, text in written.items()}
