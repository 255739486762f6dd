"""Reads an .onnx file that somebody else built."""

from pathlib import PurePath
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from runparity import Artifact, Contents, Misfit, Port


def read(artifact: Artifact) -> Contents:
    graph = _graph(artifact)
    if not graph.output:
        raise ValueError("it has no graph")
    weights = None
    if location := weights_location(artifact):
        weights = artifact.weights or artifact.path.parent / location
        if not weights.is_file():
            raise Misfit(f"its weights are in {location}, which is missing. Put that beside it.")
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [_port(value) for value in graph.input if value.name not in stored]
    method = artifact.choose_method([graph.name], graph.name)
    return Contents(method, inputs, [_port(value) for value in graph.output], weights)


def weights_location(artifact: Artifact) -> str:
    """The path by which the file refers to its separate weights, if it has any."""
    external = filter(uses_external_data, _graph(artifact).initializer)
    locations = {ExternalDataInfo(tensor).location for tensor in external}
    if len(locations) > 1:
        raise Misfit("its weights are in many files. Save it with all_tensors_to_one_file=True.")
    location = str(next(iter(locations), ""))
    if PurePath(location).is_absolute() or ".." in PurePath(location).parts:
        raise Misfit(f"its weights are outside its folder, in {location}. Save it again.")
    return location


def _graph(artifact: Artifact) -> Any:
    return onnx.load(artifact.path, "protobuf", load_external_data=False).graph


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    sizes = [size.dim_value if size.HasField("dim_value") else None for size in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return Port(value.name, dtype, sizes if tensor.HasField("shape") else None)
