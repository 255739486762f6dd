"""Reads an IR that somebody else built."""

from typing import Any

from runparity import Artifact, Contents, Port

from ._library import ov
from ._runtime import core

_BYTE = 8


def read(artifact: Artifact) -> tuple[Contents, bool]:
    """Also say whether its weights were rounded to float16, as `save_model` does by default."""
    weights = artifact.require_weights(".bin")
    model = core().read_model(artifact.path, weights)
    nodes = model.get_ops()
    constants = [node for node in nodes if node.get_type_name() == "Constant"]
    # Not a mask of bytes, nor a scalar.
    tables = [node for node in constants if sum(size > 1 for size in node.shape) > 1]
    widths = (node.get_element_type().bitwidth for node in tables if _is_quantised(node))
    contents = Contents(
        artifact.choose_method(["main"], "main"),
        list(map(_port, model.inputs)),
        list(map(_port, model.outputs)),
        weights,
        bits=min(widths, default=0),
        quantises_activations=any(node.get_type_name() == "FakeQuantize" for node in nodes),
        is_stateful=bool(model.get_sinks()),
    )
    return contents, any(node.get_element_type() == ov.Type.f16 for node in constants)


def _is_quantised(constant: Any) -> bool:
    kind = constant.get_element_type()
    return bool(kind.bitwidth <= _BYTE and kind != ov.Type.boolean)


def _port(value: Any) -> Port:
    kind, shape = value.get_element_type(), value.get_partial_shape()
    dtype = (
        "bfloat16" if kind == ov.Type.bf16 else None if kind.is_dynamic() else kind.to_dtype().name
    )
    # A tensor may have several names, of which the converter's own end in a number.
    name = min(value.get_names(), key=lambda name: (name[-1:].isdigit(), name), default="")
    if not shape.rank.is_static:
        return Port(name, dtype)
    sizes = [size.get_length() if size.is_static else None for size in shape]
    limits = [(size.min_length, size.max_length) for size in shape]
    is_limited = any(high > low for low, high in limits)
    limits = [(max(low, 1), high if high > 0 else None) for low, high in limits]
    return Port(name, dtype, sizes, limits=limits if is_limited else ())
