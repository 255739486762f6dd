"""Finding suites, and the rows that their cases make."""

import contextlib
import os
import pkgutil
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from runparity._api.cases import CaseDefinition, defined_cases
from runparity._base.errors import UsageError, unknown
from runparity._base.imports import explain_import_error, import_file
from runparity._base.plugins import registered as registered_plugins

_DECLARES_CASES = re.compile(rb"^\s*@(\w+\.)?case\b|^from runparity import[^=:]*?\bcase\b", re.M)
_NOT_CASES = ("_", ".", "conftest.py")


@dataclass(frozen=True)
class Row:
    """A case with its parameters and a dtype. `module` is the file or module that declares it."""

    suite: str
    source: str
    module: str
    definition: CaseDefinition
    label: str
    dtype: str

    @property
    def case(self) -> str:
        return f"{self.definition.name}[{self.label}]" if self.label else self.definition.name

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}-{self.dtype}"

    @property
    def place(self) -> str:
        return self.definition.location.removeprefix(f"{Path.cwd()}{os.sep}")

    def cell_id(self, runner: str) -> str:
        return f"{self.id}-{runner}"


@dataclass(frozen=True)
class Suite:
    """A registered suite has a module's name as its `target`; a user's has a path."""

    name: str
    source: str
    target: str | Path

    def rows(self) -> list[Row]:
        rows = [
            Row(self.name, self.source, place, definition, label, dtype)
            for place, module in self._modules()
            for definition in _cases_of(module, alone=not self._is_package())
            for label in definition.params
            for dtype in definition.dtypes
        ]
        check_unique(rows)
        return rows

    def location(self) -> Path:
        """The file, or the package's folder."""
        if isinstance(self.target, Path):
            return self.target
        spec = find_spec(self.target)
        origin = Path(spec.origin if spec and spec.origin else self.target).resolve()
        return origin.parent if origin.name == "__init__.py" else origin

    def _is_package(self) -> bool:
        return self.location().is_dir()

    def _modules(self) -> Iterator[tuple[str, ModuleType]]:
        if isinstance(self.target, Path):
            files = case_files(self.target) if self._is_package() else [self.target]
            yield from ((str(file), _import(file)) for file in files)
            return
        top = _import(self.target)
        yield self.target, top
        for found in pkgutil.iter_modules(getattr(top, "__path__", [])):
            if not found.name.startswith("_"):
                name = f"{self.target}.{found.name}"
                yield name, _import(name)


def registered_suites() -> dict[str, Suite]:
    points = registered_plugins("suites").values()
    return {point.name: Suite(point.name, point.name, point.module) for point in points}


def suite_of_file(path: Path, registered: Iterable[Suite]) -> Suite:
    """A file's ids do not depend on how it was reached: by name, by folder or by its path."""
    resolved = path.resolve()
    packages = {}
    for suite in registered:
        with contextlib.suppress(ImportError):
            if resolved.is_relative_to(suite.location()):
                return suite
            packages[suite.location().parent] = str(suite.target).rpartition(".")[0]
    if (package := packages.get(resolved.parent)) and path.stem.isidentifier():
        # A neighbour of registered suites is one more of them, in their package.
        return Suite(path.stem, _as_argument(resolved), f"{package}.{path.stem}")
    in_package = resolved.with_name("__init__.py").exists()
    target = resolved.parent if in_package else resolved
    return Suite(target.name if in_package else path.stem, _as_argument(target), target)


def find_rows(
    arguments: Iterable[str], optional: Iterable[str] = ()
) -> tuple[list[Row], list[Row]]:
    """The rows that the arguments name, and all the rows of the suites that they touch.

    A folder does not bring in the `optional` suites.
    """
    registered = registered_suites()
    loaded: dict[Suite, list[Row]] = {}
    named: dict[Row, None] = {}
    for argument in arguments:
        for suite, file in _parts(argument, registered, set(optional)):
            if suite not in loaded:
                loaded[suite] = suite.rows()
            named.update(dict.fromkeys(rows_in_file(loaded[suite], file)))
    check_unique(named)
    return list(named), [row for rows in loaded.values() for row in rows]


def rows_in_file(rows: list[Row], file: Path | None) -> list[Row]:
    if file is None:
        return rows
    places = {row.module for row in rows}
    wanted = {place for place in places if _file_of(place) == file.resolve()}
    return [row for row in rows if row.module in wanted]


def declares_cases(path: Path) -> bool:
    """Judged without importing, since a folder may hold scripts too."""
    if path.suffix != ".py" or path.name.startswith(_NOT_CASES) or not path.is_file():
        return False
    return bool(_DECLARES_CASES.search(path.read_bytes().removeprefix(b"\xef\xbb\xbf")))


def case_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.py")) if declares_cases(path)]


def check_unique(rows: Iterable[Row]) -> None:
    first: dict[tuple[str, str], Row] = {}
    for row in rows:
        other = first.setdefault((row.suite, row.case), row)
        if other.definition is not row.definition:
            raise UsageError(
                f"duplicate case name {row.case!r} in suite {row.suite!r}: at {other.place} and "
                f"{row.place}. Rename one."
            )


def _parts(
    argument: str, registered: dict[str, Suite], optional: set[str]
) -> list[tuple[Suite, Path | None]]:
    """Each suite that an argument names, with the one file meant, if not all of it."""
    path = Path(argument).expanduser()
    if argument in registered and not path.is_file():
        return [(registered[argument], None)]
    if path.is_file():
        if path.suffix.lower() != ".py":
            raise UsageError(f"{path} is not a Python file. Name a suite or a .py file of cases.")
        suite = suite_of_file(path, registered.values())
        if not rows_in_file(suite.rows(), path):
            raise UsageError(f"{path} declares no case. Mark a function with @runparity.case.")
        return [(suite, path)]
    if not path.is_dir():
        if path.suffix or os.sep in argument:
            raise UsageError(f"there is no file or folder {argument}. Check the path.")
        raise UsageError(unknown("suite", argument, registered))
    inside = [s for s in registered.values() if s.location().is_relative_to(path.resolve())]
    suites = [suite for suite in inside if suite.name not in optional or len(inside) == 1]
    for folder, children, _ in os.walk(path):
        children[:] = sorted(c for c in children if not _is_foreign(Path(folder, c)))
        found = (suite_of_file(file, registered.values()) for file in case_files(Path(folder)))
        suites += [suite for suite in found if suite not in inside]
    if not suites:
        raise UsageError(f"no file in {path} declares a case. Mark a function with @case.")
    return [(suite, None) for suite in dict.fromkeys(suites)]


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith((".", "_")) or (folder / "pyvenv.cfg").exists()


def _cases_of(module: ModuleType, alone: bool) -> list[CaseDefinition]:
    """A suite of one file also has the cases that it imports by name."""
    own = [definition for definition in defined_cases if definition.namespace is vars(module)]
    imported = [
        value
        for value in vars(module).values()
        if alone and isinstance(value, CaseDefinition) and value.namespace is not vars(module)
    ]
    return [*imported, *own]


def _import(place: str | Path) -> ModuleType:
    try:
        return import_file(place) if isinstance(place, Path) else import_module(place)
    except (Exception, SystemExit) as error:
        raise UsageError(explain_import_error(place, error)) from error


def _file_of(place: str) -> Path:
    spec = None if os.path.isabs(place) else find_spec(place)
    return Path(spec.origin if spec and spec.origin else place).resolve()


def _as_argument(path: Path) -> str:
    """Spelled so that it is not taken for an option or a registered suite."""
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    text = str(path)
    return f"./{text}" if text.startswith("-") or not (path.suffix or os.sep in text) else text
