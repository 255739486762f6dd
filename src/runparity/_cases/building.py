"""Building a case, the same way in every process."""

import hashlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import torch

from runparity._api.cases import Case, Vector, VectorSource
from runparity._base.errors import UsageError


class Stream:
    """A case's vectors, too many to keep. Each pass over them makes them again."""

    def __init__(self, make: Callable[[], Iterable[Vector]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[Vector]:
        return iter(self._make())


def build_case(name: str, function: Callable[[], Any]) -> Case:
    """Its vectors are a list, a Stream or a Sweep."""
    case = _seeded(name, function)
    if not isinstance(case.vectors, list | Stream | VectorSource):
        case.vectors = Stream(lambda: _seeded(name, function).vectors)
    return case


def _seeded(name: str, function: Callable[[], Any]) -> Case:
    seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big")
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    default_dtype = torch.get_default_dtype()
    try:
        built = function()
    finally:
        torch.set_default_dtype(default_dtype)
    if isinstance(built, tuple | list) and len(built) == 2 and built[1] is not None:
        module, inputs = built
        is_sweep = isinstance(inputs, VectorSource)
        built = Case(module, inputs if is_sweep else [Vector("ordinary", inputs)])
    if isinstance(built, Case) and isinstance(built.vectors, Stream):
        return built
    if isinstance(built, Case):
        # A copy, checked again, since the function may have changed it or may keep it.
        return Case(**{each.name: getattr(built, each.name) for each in fields(Case) if each.init})
    raise UsageError(
        f"it returns {_what(built)}. Return (module, inputs), as in `return torch.relu, (x,)`, "
        "or a Case."
    )


def _what(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value[:5])})"
    return "None" if value is None else f"a {type(value).__name__}"
