"""The model as it was before quantisation or narrowing, where a case gives that."""

import functools

from torch.export import ExportedProgram

from runparity._api.cases import Case
from runparity._cases.export import export
from runparity._cases.flatten import Call, FlatVector
from runparity._engine.oracle import Outputs
from runparity._engine.subject import Subject


def float_outputs(subject: Subject, vector: FlatVector) -> Outputs | None:
    if (model := subject.case.unquantised) is None:
        return None
    return subject.keep_for(vector, "floats", functools.partial(subject.run_eager, vector, model))


def float_program(subject: Subject, example: Call) -> ExportedProgram:
    """Functional, and for these very shapes."""
    given = subject.case
    assert given.unquantised is not None
    case = Case(given.unquantised, [given.example], provenance=given.provenance)
    exported = export(case, subject.arguments, example, strict=subject.is_strict)
    program: ExportedProgram = exported.run_decompositions({})
    return program
