"""The values of the option `weights`, as calls of `coremltools.optimize.coreml`."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Compression(NamedTuple):
    function: str
    config: str
    settings: Mapping[str, Any]


def _linear(dtype: str) -> Compression:
    settings = {"mode": "linear_symmetric", "dtype": dtype}
    return Compression("linear_quantize_weights", "OpLinearQuantizerConfig", settings)


def _palette(**settings: Any) -> Compression:
    return Compression("palettize_weights", "OpPalettizerConfig", settings)


COMPRESSIONS = {
    "int8": _linear("int8"),
    "int4": _linear("int4"),
    "palette4": _palette(mode="kmeans", nbits=4),
    "palette-unique": _palette(mode="unique"),
}
