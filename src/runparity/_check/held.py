"""Takes a model that exists only in the caller's process to a worker, for a fresh export."""

from pathlib import Path
from typing import Any

from runparity._api.cases import Case, CaseDefinition, Vector, define_case
from runparity._base.pickling import load_code, save_code

_CASE_FILE = """from runparity._check.held import declare_saved

declare_saved({folder!r}, {name!r}, {dtypes!r}, {params!r}, {location!r})
"""


def case_text(folder: Path, definition: CaseDefinition) -> str:
    names = "name", "dtypes", "params", "location"
    return _CASE_FILE.format(folder=str(folder), **{n: getattr(definition, n) for n in names})


def save(case: Case, folder: Path, dtype: str) -> None:
    """Only what an export needs. If it cannot be pickled, the worker will say so."""
    example = Vector(case.example.name, calls=case.example.calls[:1])
    needed = Case(case.module, [example], case.dynamic_shapes, provenance=case.provenance)
    try:
        save_code(needed, folder / dtype)
    except Exception as error:  # Pickling refuses with errors of every type.
        save_code(f"it cannot be pickled: {error}", folder / dtype)


def declare_saved(folder: str, name: str, dtypes: Any, params: Any, location: str) -> None:
    def build(dtype: object = "native", part: str = "") -> Case:
        case = load_code(Path(folder, str(dtype).removeprefix("torch.")))
        if not isinstance(case, Case):
            raise TypeError(case)
        return case

    rows = None if "" in params else params
    define_case(build, name, dtypes, rows, is_one_of_many=True, location=location)
