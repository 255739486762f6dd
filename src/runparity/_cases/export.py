"""Building and exporting a case, the same way in every process."""

import contextlib
import hashlib
import random
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from runparity._api.cases import Case, Vector
from runparity._base.dtypes import NATIVE
from runparity._cases.flatten import Call, Flat, Signature
from runparity._base.errors import UsageError
from runparity._cases.suites import Row

# The row that each program was exported from, so that another torch can export it again.
exported_from: weakref.WeakKeyDictionary[ExportedProgram, Row] = weakref.WeakKeyDictionary()


@dataclass
class _Built(Case):
    """`dataclasses.replace` drops the row, which no longer describes the changed case."""

    row: Row | None = field(default=None, init=False, compare=False, repr=False)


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
    if isinstance(built, tuple | list) and len(built) == 2 and built[1] is not None:
        built = Case(built[0], [Vector("ordinary", built[1])])
    if isinstance(built, Case):
        case = _Built(**{each.name: getattr(built, each.name) for each in fields(Case)})
        case.row = row
        return case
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


def export(
    case: Case, signature: Signature, example: Call, *, strict: bool = False
) -> ExportedProgram:
    """Tracing shows which inputs the module changes; if any, it is exported again."""
    dynamic_shapes = signature.dynamic_shapes(case)
    while True:
        known = len(signature.mutated)
        with inference():
            program = torch.export.export(
                Flat(case.module, signature), example, dynamic_shapes=dynamic_shapes, strict=strict
            )
        if len(signature.mutated) == known:
            _resolve_lazy_signs(program)
            if isinstance(case, _Built) and case.row is not None:
                exported_from[program] = case.row
            return program


def state_of(program: ExportedProgram) -> list[torch.Tensor]:
    """Parameters, buffers and constants, in the order of the graph's inputs."""
    stored = {**program.state_dict, **program.constants}
    values = (stored[spec.target] for spec in program.graph_signature.input_specs if spec.target)
    return [value for value in values if isinstance(value, torch.Tensor)]


def _resolve_lazy_signs(program: ExportedProgram) -> None:
    """Saving a program loses a constant's pending conjugation or negation."""
    for stored in (program.constants, program.state_dict):
        for name, value in stored.items():
            if type(value) is torch.Tensor and (value.is_conj() or value.is_neg()):
                stored[name] = value.resolve_conj().resolve_neg()


def _what(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value[:5])})"
    return "None" if value is None else f"a {type(value).__name__}"
