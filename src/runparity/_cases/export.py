"""Exporting a case, the same way in every process."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from io import StringIO

import torch
from torch.export import ExportedProgram

from runparity._api.cases import Case
from runparity._cases.flatten import Arguments, Call, Flat
from runparity._cases.naming import modules_named
from runparity._cases.own_names import restore_names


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
    case: Case, arguments: Arguments, example: Call, *, strict: bool = False
) -> ExportedProgram:
    """Tracing shows which inputs the module changes; if any, it is exported again."""
    dynamic_shapes = arguments.dynamic_shapes(case)
    while True:
        known = len(arguments.mutated)
        flat = Flat(case.module, arguments)
        with inference(), contextlib.nullcontext() if strict else modules_named(flat):
            program = torch.export.export(
                flat, example, dynamic_shapes=dynamic_shapes, strict=strict
            )
        if len(arguments.mutated) == known:
            _resolve_lazy_signs(program)
            held_at = f"model.{case.provenance.wraps}".rstrip(".")
            restore_names(program, held_at, case.provenance.inputs or arguments.names(case.module))
            return program


def outline(example: Call, outputs: Sequence[tuple[torch.dtype, torch.Size]]) -> ExportedProgram:
    """A program that has only the inputs and outputs of another, and gives zeros."""

    class Outline(torch.nn.Module):
        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(torch.zeros(shape, dtype=dtype) for dtype, shape in outputs)

    return torch.export.export(Outline(), example)


@contextlib.contextmanager
def without_dumps() -> Iterator[None]:
    """A failing export prints its partial graph and a traceback."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(StringIO()), contextlib.redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)


def _resolve_lazy_signs(program: ExportedProgram) -> None:
    """Saving a program loses a constant's pending conjugation or negation."""
    for stored in (program.constants, program.state_dict):
        for name, value in stored.items():
            if type(value) is torch.Tensor and (value.is_conj() or value.is_neg()):
                stored[name] = value.resolve_conj().resolve_neg()
