"""Building and exporting a case, the same way in every process."""

import contextlib
import hashlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from runparity._cases import Case, Vector
from runparity._dtypes import NATIVE
from runparity._engine.flatten import Call, Flat, Signature
from runparity._errors import UsageError
from runparity._suites import Row


def build_case(row: Row) -> Case:
    seed = int.from_bytes(hashlib.sha256(row.case.encode()).digest()[:4], "big")
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    dtype = {} if row.dtype == NATIVE else {"dtype": getattr(torch, row.dtype)}
    default_dtype = torch.get_default_dtype()
    try:
        built = row.definition.function(**dtype, **row.definition.params[row.label])
    finally:
        torch.set_default_dtype(default_dtype)
    if isinstance(built, Case):
        return built
    if isinstance(built, tuple | list) and len(built) == 2 and built[1] is not None:
        return Case(built[0], [Vector("ordinary", built[1])])
    raise UsageError(
        f"it returns {_what(built)}. Return (module, inputs), as in `return torch.relu, (x,)`, "
        "or a Case."
    )


@contextlib.contextmanager
def inference() -> Iterator[None]:
    """No gradients, and not the eager-only attention path, which zeroes padded positions."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def export(case: Case, signature: Signature, example: Call) -> torch.export.ExportedProgram:
    """Tracing shows which inputs the module changes; if any, it is exported again."""
    dynamic_shapes = signature.dynamic_shapes(case)
    while True:
        known = len(signature.mutated)
        with inference():
            program = torch.export.export(
                Flat(case.module, signature), example, dynamic_shapes=dynamic_shapes, strict=False
            )
        if len(signature.mutated) == known:
            return program


def _what(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value[:5])})"
    return "None" if value is None else f"a {type(value).__name__}"
