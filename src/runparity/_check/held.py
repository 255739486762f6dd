"""Takes a model that exists only in the caller's process to a worker, for a fresh export."""

import sys
import sysconfig
from pathlib import Path
from typing import Any

import cloudpickle

from runparity._api.cases import Case, CaseDefinition, Vector, define_case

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
    # A worker cannot import a test's module or a notebook, nor whatever they put on the path.
    installed = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is type(sys) else None
        is_own = file and not file.startswith(installed) and "site-packages" not in file
        if is_own and module.__name__ == name and name.partition(".")[0] != "runparity":
            cloudpickle.register_pickle_by_value(module)
    with (folder / dtype).open("wb") as stream:
        try:
            cloudpickle.dump(needed, stream)
        except Exception as error:  # Pickling refuses with errors of every type.
            stream.seek(0)
            stream.truncate()
            cloudpickle.dump(f"it cannot be pickled: {error}", stream)


def declare_saved(folder: str, name: str, dtypes: Any, params: Any, location: str) -> None:
    def build(dtype: object = "native", part: str = "") -> Case:
        with Path(folder, str(dtype).removeprefix("torch.")).open("rb") as stream:
            case = cloudpickle.load(stream)
        if not isinstance(case, Case):
            raise TypeError(case)
        return case

    rows = None if "" in params else params
    define_case(build, name, dtypes, rows, is_one_of_many=True, location=location)
