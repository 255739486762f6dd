"""Registering a program's own operators in a worker, in the way that the host got them."""

import contextlib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from runparity._api.cases import Case, defined_cases
from runparity._base.errors import HarnessFault, describe_exception
from runparity._base.imports import import_file
from runparity._cases.building import build_case
from runparity._cases.export import inference
from runparity._cases.flatten import Arguments, Flat
from runparity._cases.suites import Row

# A torch.library.Library takes its operators away when it is collected.
_kept_cases: list[object] = []


def address_of(row: Row) -> dict[str, Any]:
    """On the host: what `build_at` needs."""
    return {
        "module": row.module,
        "definition": [row.definition.name, row.definition.location],
        "name": row.case,
        "row": [row.label, row.dtype],
    }


def build_at(address: dict[str, Any]) -> Case:
    _import(address["module"])
    for definition in reversed(defined_cases):
        if [definition.name, definition.location] == address["definition"]:
            return build_case(address["name"], partial(definition.make, *address["row"]))
    raise LookupError(f"importing {address['module']} does not declare the case")


def lacks(operators: list[str]) -> bool:
    """Each is named as `library.operator.overload`."""
    for name in operators:
        library, operator, overload = name.split(".")
        if not hasattr(getattr(getattr(torch.ops, library), operator, None), overload):
            return True
    return False


def register(imports: list[str], operators: list[str], case: dict[str, Any] | None) -> bool:
    """Import, then build the case, then call it, until no operator lacks. Say if it was built."""
    for place in imports:
        # A library need not be a module too.
        with contextlib.suppress(ImportError):
            _import(place)
    if not (case and lacks(operators)):
        return False
    try:
        _kept_cases.append(built := build_at(case))
        if lacks(operators):
            arguments = Arguments(built.example.calls[0])
            example: Any = arguments.flatten(built.example, dynamic=True).calls[0]
            with inference():
                Flat(built.module, arguments)(*example)
    except Exception as error:
        problem = describe_exception(error)
        raise HarnessFault(
            f"the worker ran the case to register its operators, and that failed: {problem}"
        ) from error
    return True


def _import(place: str) -> None:
    import_file(Path(place)) if place.endswith(".py") else import_module(place)
