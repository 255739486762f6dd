"""Reads an .mlpackage that somebody else built."""

from typing import Any

import numpy as np

from runparity import Artifact, Contents, Misfit, Port

from ._package import read_package, read_spec
from ._program import Operation, Program, Variable


def read(artifact: Artifact) -> tuple[Contents, Program]:
    spec = read_spec(artifact.path)
    if not spec.HasField("mlProgram"):
        raise Misfit('it holds no ML program. Convert the model with convert_to="mlprogram".')
    method = artifact.choose_method(
        sorted(spec.mlProgram.functions), spec.description.defaultFunctionName or "main"
    )
    described = next((f for f in spec.description.functions if f.name == method), spec.description)
    features = {feature.name: feature.type for feature in (*described.input, *described.output)}
    for name, feature in features.items():
        kind, is_input = feature.WhichOneof("Type"), any(f.name == name for f in described.input)
        if kind != "multiArrayType" and not (is_input and kind == "imageType"):
            raise Misfit(
                f"{name} is of {kind}, where the model has a tensor. Convert it with outputs of "
                "ct.TensorType, and without a classifier_config."
            )
    mil = read_package(artifact.path, method)
    made = {v.name: v.shape for operation in mil.main.operations for v in operation.outputs}
    outputs = zip(mil.main.outputs, mil.output_dtypes(), strict=True)
    operations = [inner for outer in mil.main.operations for inner in outer.walk()]
    contents = Contents(
        method,
        [_input(variable, features[variable.name], mil) for variable in mil.main.inputs],
        [Port(name, dtype, made[name] or [1] if name in made else None) for name, dtype in outputs],
        methods=sorted(spec.mlProgram.functions),
        bits=min(filter(None, (_bits(operation, mil) for operation in operations)), default=0),
        quantises_activations=any(operation.kind == "quantize" for operation in operations),
        is_stateful=bool(mil.states),
    )
    return contents, mil


def _input(variable: Variable, feature: Any, mil: Program) -> Port:
    port, array = Port(variable.name, variable.dtype, variable.shape), feature.multiArrayType
    if feature.HasField("imageType"):
        return _image(port, feature.imageType, mil)
    ranges = [(size.lowerBound, size.upperBound) for size in array.shapeRange.sizeRanges]
    return port._replace(
        limits=[(max(low, 1), high if high > 0 else None) for low, high in ranges],
        shapes=[list(each.shape) for each in array.enumeratedShapes.shapes],
    )


def _image(port: Port, image: Any, mil: Program) -> Port:
    """The converter has put the scale and the bias into the program, under these names."""

    def constant(ending: str) -> list[float]:
        named = (
            op
            for op in mil.main.operations
            if op.outputs and port.name + ending in op.outputs[0].name
        )
        operands = (op.inputs["y"][0] for op in named if op.kind in ("mul", "add"))
        return next((mil.constants[name].astype(float).ravel().tolist() for name in operands), [])

    first = [size or 1 for size in port.shape or ()][:-2]
    ranges = image.imageSizeRange.heightRange, image.imageSizeRange.widthRange
    limits = [
        (max(size.lowerBound, 1), size.upperBound if size.upperBound > 0 else None)
        for size in ranges
    ]
    return port._replace(
        limits=[*((1, size) for size in first), *limits]
        if image.HasField("imageSizeRange")
        else (),
        shapes=[[*first, size.height, size.width] for size in image.enumeratedSizes.sizes],
        scale=constant("__scaled__") or [1.0],
        offset=constant("__biased__"),
        is_image=image.colorSpace != image.GRAYSCALE_FLOAT16,
    )


def _bits(operation: Operation, mil: Program) -> int:
    """Of the weights that it expands, if it does. The reader has widened the narrowest types."""
    if operation.kind.startswith("constexpr_lut"):
        table = mil.constants.get(operation.inputs["lut"][0])
        return 8 if table is None else int(table.shape[-2:][0] - 1).bit_length()
    if operation.kind in ("constexpr_affine_dequantize", "constexpr_blockwise_shift_scale"):
        codes = mil.constants.get(
            (operation.inputs.get("data") or operation.inputs["quantized_data"])[0]
        )
        return 4 if codes is not None and np.ptp(codes.astype(int)) < 2**4 else 8
    return 0


def computes_in_half(mil: Program) -> bool:
    """Float16 state alone does not count: only casts, reads and writes touch it."""
    operations = (inner for outer in mil.main.operations for inner in outer.walk())
    computing = (op for op in operations if op.kind != "cast" and "_state" not in op.kind)
    return any(output.dtype == "float16" for op in computing for output in op.outputs)
