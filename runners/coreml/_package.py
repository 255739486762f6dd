"""Reads a saved .mlpackage, so that what is evaluated is what would ship."""

import json
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.frontend.milproto.load import TranscriptionContext, _load_value
from coremltools.converters.mil.mil import types

from runparity import CannotExecute

from ._program import Arrays, Block, Operation, Program, Variable


def read_package(package: Path, function: str = "main") -> Program:
    try:
        return _Reader(package).program(function)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise CannotExecute(f"runparity cannot read the converted program: {reason}") from error


def read_spec(package: Path) -> Any:
    """Given the folder itself, coremltools would write its manifest anew."""
    manifest = json.loads((package / "Manifest.json").read_bytes())
    root = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
    return ct.utils.load_spec(str(package / "Data" / root["path"]))


class _Reader:
    """Walks the protobuf. coremltools' loader would rebuild it, inferring every type anew."""

    def __init__(self, package: Path) -> None:
        self.spec = read_spec(package)
        self.weights = TranscriptionContext(str(package / "Data/com.apple.CoreML/weights"))
        self.strings: dict[str, str] = {}
        self.constants: Arrays = {}

    def program(self, name: str) -> Program:
        function = self.spec.mlProgram.functions[name]
        inputs = [
            _variable(v.name, v.type) for v in function.inputs if v.type.HasField("tensorType")
        ]
        states = [
            _variable(v.name, v.type.stateType.wrappedType)
            for v in function.inputs
            if v.type.HasField("stateType")
        ]
        functions = (each for each in self.spec.description.functions if each.name == name)
        features = next(functions, self.spec.description).input
        size_ranges = {
            feature.name: [(size.lowerBound, size.upperBound) for size in sizes]
            for feature in features
            if (sizes := feature.type.multiArrayType.shapeRange.sizeRanges)
        }
        main = self._block(function.block_specializations[function.opset])._replace(inputs=inputs)
        return Program(main, states, size_ranges, self.strings, self.constants)

    def _block(self, block: Any) -> Block:
        operations = []
        for operation in block.operations:
            if operation.type == "const":
                self._keep(operation.attributes["val"], operation.outputs[0].name)
            else:
                operations.append(self._operation(operation))
        return Block(
            [_variable(v.name, v.type) for v in block.inputs], operations, [*block.outputs]
        )

    def _operation(self, operation: Any) -> Operation:
        inputs = {
            parameter: [binding.name or self._keep(binding.value) for binding in bound.arguments]
            for parameter, bound in operation.inputs.items()
        }
        if operation.type.startswith("constexpr_"):
            # Those from before iOS 18 hold their parameters as attributes.
            attributes = operation.attributes.items()
            inputs |= {key: [self._keep(value)] for key, value in attributes if key != "name"}
        outputs = [_variable(v.name, v.type) for v in operation.outputs]
        return Operation(
            operation.type, inputs, outputs, [self._block(b) for b in operation.blocks]
        )

    def _keep(self, stored: Any, name: str = "") -> str:
        name = name or f"literal {len(self.strings) + len(self.constants)}"
        value = _load_value(self.weights, stored)
        if isinstance(value, str):
            self.strings[name] = value
        else:
            self.constants[name] = np.asarray(value, order="C")
        return name


def _variable(name: str, declared: Any) -> Variable:
    if not declared.HasField("tensorType"):
        raise NotImplementedError(f"{name} is a {declared.WhichOneof('type')}")
    tensor = declared.tensorType
    dtype = np.dtype(types.nptype_from_builtin(types.PROTO_TO_BUILTIN_TYPE[tensor.dataType]))
    shape = [
        size.constant.size if size.HasField("constant") else None for size in tensor.dimensions
    ]
    return Variable(name, dtype.name, shape)
