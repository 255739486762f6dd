"""Reads an IR that somebody else built."""

from typing import Any

from runparity import Artifact, Contents, Port

from ._library import ov
from ._runtime import core


def read(artifact: Artifact) -> tuple[Contents, bool]:
    """Also say whether its weights were rounded to float16, as `save_model` does by default."""
    weights = artifact.require_weights(".bin")
    model = core().read_model(artifact.path, weights)
    is_compressed = any("decompression_0" in node.get_rt_info() for node in model.get_ops())
    inputs, outputs = ([_port(each) for each in side] for side in (model.inputs, model.outputs))
    return Contents(
        artifact.choose_method(["main"], "main"), inputs, outputs, weights
    ), is_compressed


def _port(value: Any) -> Port:
    kind, shape = value.get_element_type(), value.get_partial_shape()
    dtype = (
        "bfloat16" if kind == ov.Type.bf16 else None if kind.is_dynamic() else kind.to_dtype().name
    )
    sizes = None
    if shape.rank.is_static:
        sizes = [size.get_length() if size.is_static else None for size in shape]
    return Port(value.get_any_name() if value.get_names() else "", dtype, sizes)
