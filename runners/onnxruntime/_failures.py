"""ONNX Runtime's errors, which read alike in Python and in a browser."""

import re
from collections.abc import Mapping

from runparity.kit import DECLINES, failure

_REFUSALS = (
    rf"{DECLINES}|NOT_IMPLEMENTED|Type 'tensor\(\w+\)' of input .* is invalid|CPU EP"
    r"|Could not find an implementation"
)
_NODE = re.compile(r"\b(?:node_\w+|n\d+(?:_\d+)?)\b|(?<=[('])/[\w./]+(?=[)'])")
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Load model from .*? failed:|^Error: |ERROR_CODE: \d+, "
    r"|ERROR_MESSAGE: "
)


def restated(error: str, origins: Mapping[str, list[str]] | None = None) -> Exception:
    """`origins` has the FX nodes of each ONNX node."""
    said = _PREAMBLE.sub("", error)
    nodes = [node for name in _NODE.findall(said) for node in (origins or {}).get(name, [])]
    refused = re.search(_REFUSALS, said, re.IGNORECASE) is not None
    # Node names depend on the graph around them, and reports group by the cause.
    return failure(_NODE.sub("_", said), refused=refused, nodes=nodes)
