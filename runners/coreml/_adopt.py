"""Reads an .mlpackage that somebody else built."""

import coremltools as ct

from runparity import Artifact, Contents, Misfit, Port

from ._package import read_package
from ._program import Program


def read(artifact: Artifact) -> tuple[Contents, Program]:
    spec = ct.utils.load_spec(str(artifact.path))
    if not spec.HasField("mlProgram"):
        raise Misfit('it holds no ML program. Convert the model with convert_to="mlprogram".')
    method = artifact.choose_method(
        sorted(spec.mlProgram.functions), spec.description.defaultFunctionName or "main"
    )
    for feature in (*spec.description.input, *spec.description.output):
        if (kind := feature.type.WhichOneof("Type")) != "multiArrayType":
            raise Misfit(
                f"{feature.name} is of {kind}, where the model has a tensor. Convert it with "
                "ct.TensorType, and without a classifier_config."
            )
    mil = read_package(artifact.path, method)
    made = {v.name: v.shape for operation in mil.main.operations for v in operation.outputs}
    # No dtypes, since Core ML has only three, and converts to them.
    inputs = [Port(variable.name, None, variable.shape) for variable in mil.main.inputs]
    return Contents(method, inputs, [Port(n, None, made.get(n)) for n in mil.main.outputs]), mil


def computes_in_half(mil: Program) -> bool:
    """Float16 state alone does not count: only casts, reads and writes touch it."""
    operations = (inner for outer in mil.main.operations for inner in outer.walk())
    computing = (op for op in operations if op.kind != "cast" and "_state" not in op.kind)
    return any(output.dtype == "float16" for op in computing for output in op.outputs)
