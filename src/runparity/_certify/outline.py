"""The TOML file in which a profile's author lists its rows."""

from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from runparity._api.cases import CATEGORIES, Category
from runparity._base.errors import UsageError, unknown
from runparity._base.files import Table, read_toml, validate
from runparity._cases.suites import Row, Suite, find_rows
from runparity._certify.profile import MAX_ROWS, NAME
from runparity._setup.config import Names
from runparity._setup.options import RunOptions
from runparity._setup.selection import select_rows

# Cases that are package data, and so must not look like a module.
_CASES_AS_DATA = ".py.in"


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _categories(value: object) -> object:
    return [*map(_folded, value)] if isinstance(value, list) else [_folded(value)]


class Family(Table):
    """Without `cases` or `dtypes` it takes all that the suite has."""

    name: str = Field(min_length=1)
    suite: str
    cases: Names = Field(default_factory=list)
    dtypes: Names | None = None


class Outline(Table):
    name: Annotated[str, BeforeValidator(_folded)] = Field(pattern=f"^{NAME}$")
    version: int = Field(ge=1)
    summary: str = ""
    dtypes: Names = Field(default_factory=list)
    vectors: Annotated[list[Category], BeforeValidator(_categories)] = Field(list(CATEGORIES))
    also_vectors: Names = Field(default_factory=list)
    skip_vectors: Names = Field(default_factory=list)
    allow_flushing: bool = False
    tolerances: str | None = None
    families: list[Family] = Field(min_length=1)

    def takes(self, vector: str, category: Category) -> bool:
        is_chosen = category in self.vectors or vector in self.also_vectors
        return is_chosen and vector not in self.skip_vectors


class Chosen(NamedTuple):
    row: Row
    family: Family


def read_outline(path: Path) -> tuple[Outline, list[Chosen]]:
    outline = validate(Outline, read_toml(path), path)
    chosen: list[Chosen] = []
    for family in outline.families:
        try:
            chosen += [Chosen(row, family) for row in _rows(outline, family, path.parent)]
        except UsageError as error:
            raise UsageError(f"{path}, family {family.name!r}: {error}") from None
    ((repeated, count),) = Counter(each.row.id for each in chosen).most_common(1)
    if count > 1:
        raise UsageError(f"{path} lists {repeated} twice. Keep one.")
    if len(chosen) > MAX_ROWS:
        raise UsageError(f"{path} lists {len(chosen):,} rows. Keep at most {MAX_ROWS:,}.")
    return outline, chosen


def _rows(outline: Outline, family: Family, folder: Path) -> list[Row]:
    path = folder / Path(family.suite).expanduser()
    if path.name.endswith(_CASES_AS_DATA):
        rows = Suite(path.name.removesuffix(_CASES_AS_DATA), family.suite, path).rows()
    else:
        rows, _ = find_rows([str(path) if path.suffix or path.exists() else family.suite])
    dtypes = outline.dtypes if family.dtypes is None else family.dtypes
    rows = select_rows(rows, RunOptions(case=family.cases, dtype=dtypes), optional_tags=())
    for name in family.cases:
        if not any(name in (row.case, row.definition.name) for row in rows):
            raise UsageError(f"case {name!r} has no row in {' or '.join(dtypes)}. Change dtypes.")
    if not rows:
        raise UsageError("it selects no row. `runparity list` shows the cases and their dtypes.")
    return rows


def check_vector_names(outline: Outline, known: set[str]) -> None:
    for name in (*outline.also_vectors, *outline.skip_vectors):
        if name not in known:
            raise UsageError(unknown("vector", name, known))
