"""Registering a program's own operators in a worker, in the way that the host got them."""

import contextlib
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from runparity._api.cases import defined_cases
from runparity._cases.export import build_case, inference
from runparity._cases.flatten import Flat, Signature
from runparity._base.errors import describe_exception
from runparity._base.imports import import_file
from runparity._cases.suites import Row
from runparity._worker.failures import HarnessFault

# A torch.library.Library takes its operators away when it is collected.
_kept_cases: list[object] = []


def address_of(row: Row) -> dict[str, Any]:
    """On the host: what `find_row` needs."""
    return {
        "module": row.module,
        "definition": [row.definition.name, row.definition.location],
        "row": [row.label, row.dtype],
    }


def find_row(address: dict[str, Any]) -> Row | None:
    """None for a case that no file declares, since a program made it."""
    _import(address["module"])
    for definition in reversed(defined_cases):
        if [definition.name, definition.location] == address["definition"]:
            return Row("", "", address["module"], definition, *address["row"])
    return None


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
        if (row := find_row(case)) is None:
            return False
        _kept_cases.append(built := build_case(row))
        if lacks(operators):
            signature = Signature(built.vectors[0].calls[0])
            example: Any = signature.flatten(built.vectors[0], dynamic=True).calls[0]
            with inference():
                Flat(built.module, signature)(*example)
    except Exception as error:
        problem = describe_exception(error)
        raise HarnessFault(
            f"the worker ran the case to register its operators, and that failed: {problem}"
        ) from error
    return True


def _import(place: str) -> None:
    import_file(Path(place)) if place.endswith(".py") else import_module(place)
