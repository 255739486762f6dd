"""Building a case, the same way in every process."""

import hashlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from runparity._api.cases import Case, Vector
from runparity._base.errors import UsageError

# An iterator that gives no more than this is kept as a list, which can share references and packs.
_MAX_KEPT_VECTORS = 64
_MAX_KEPT_BYTES = 8 * 2**20


class Stream:
    """A case's vectors, too many to keep. Each pass over them builds the case again."""

    def __init__(self, build: Callable[[], Case]) -> None:
        self._build = build

    def __iter__(self) -> Iterator[Vector]:
        return iter(self._build().vectors)


def build_case(name: str, function: Callable[[], Any]) -> Case:
    """Its vectors are a list, or a Stream."""
    case = _seeded(name, function)
    if isinstance(case.vectors, list):
        return case
    kept, size = [], 0
    for vector in case.vectors:
        kept.append(vector)
        size += sum(map(bytes_of, pytree.tree_leaves(vector.calls)))
        if len(kept) > _MAX_KEPT_VECTORS or size > _MAX_KEPT_BYTES:
            case.vectors = Stream(lambda: _seeded(name, function))
            return case
    case.vectors = kept
    return case


def bytes_of(value: object) -> int:
    return value.numel() * value.element_size() if isinstance(value, torch.Tensor) else 0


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
        built = Case(built[0], [Vector("ordinary", built[1])])
    if isinstance(built, Case):
        return built
    raise UsageError(
        f"it returns {_what(built)}. Return (module, inputs), as in `return torch.relu, (x,)`, "
        "or a Case."
    )


def _what(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value[:5])})"
    return "None" if value is None else f"a {type(value).__name__}"
