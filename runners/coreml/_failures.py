"""Says why coremltools failed and where, and tells its refusals from its slips."""

import re
import traceback
from collections.abc import Iterable

import torch
from coremltools.converters.mil.frontend.torch.internal_graph import InternalTorchIRNode
from coremltools.converters.mil.frontend.torch.utils import TORCH_DTYPE_TO_MIL_DTYPE
from torch.export import ExportedProgram
from torch.fx import Node

from runparity import Unsupported
from runparity.kit import ToolchainError
from runparity.kit.programs import user_inputs
from runparity.kit.torch_internals import OpOverload

_REFUSAL = re.compile(
    r"not (yet |currently )?(supported|implemented|handled)|unsupported|(does not|only) supports?"
    r"|only supported|supported only for|must be const at compile time"
    r"|expects tensor or scalar of dtype from type domain|cannot handle user input mutation",
    re.IGNORECASE,
)
_NO_CONVERTER = "Unsupported fx node"
_MAX_LISTED = 40
# The functions of coremltools that know what is being converted, and the variable that holds it.
_CULPRIT_VARIABLES = {
    "_extract_inputs_from_exir_program": "node",
    "_construct_ct_tensor_type_from_torch": "name",
    "from_exir_node": "node",
    "convert_single_node": "node",
    "_add_const": "name",
    "apply_pipeline": "pass_name",
}


class ConversionError(ToolchainError):
    """coremltools failed, in words that are no refusal."""


def check_input_types(program: ExportedProgram) -> None:
    """Refuse by coremltools' own table, before decomposing. It would raise a bare KeyError."""
    dtypes = {
        node: getattr(node.meta.get("val"), "dtype", torch.float32) for node in user_inputs(program)
    }
    refused = {
        node: dtype for node, dtype in dtypes.items() if dtype not in TORCH_DTYPE_TO_MIL_DTYPE
    }
    if refused:
        kinds = " or ".join(dict.fromkeys(map(str, refused.values())))
        words = f"coremltools takes no input of {kinds}: {_listed(refused)}"
        raise Unsupported(words, nodes=map(_origin, refused))


def explained(error: Exception, program: ExportedProgram) -> Exception:
    text = " ".join(str(error).split())
    if text.startswith(_NO_CONVERTER):
        # coremltools stops at the first, and all of them are worth knowing.
        missing = list(filter(_has_no_converter, program.graph.nodes))
        words = f"coremltools has no converter for {_listed(missing)}"
        return Unsupported(words, nodes=map(_origin, missing))
    place, nodes = _place(error, program)
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], torch.dtype):
        return Unsupported(f"{place}coremltools has no type for {error.args[0]}", nodes=nodes)
    if isinstance(error, NotImplementedError) or _is_refusal(error, text):
        return Unsupported(f"{place}{text}", nodes=nodes)
    return ConversionError(f"{place}{type(error).__name__}: {text}", nodes=nodes)


def _has_no_converter(node: Node) -> bool:
    try:
        if node.op == "call_function":
            InternalTorchIRNode.from_exir_node(node)
    except Exception as error:
        return str(error).startswith(_NO_CONVERTER)
    return False


def _listed(nodes: Iterable[Node]) -> str:
    names = list(dict.fromkeys(map(_describe, nodes)))
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def _is_refusal(error: Exception, text: str) -> bool:
    if isinstance(error, TypeError):
        # Python's own "unsupported operand" is a slip of the converter, not a refusal.
        return "unsupported ScalarType" in text
    return _REFUSAL.search(text) is not None


def _place(error: Exception, program: ExportedProgram) -> tuple[str, list[str]]:
    """Name the node or the pass at fault. coremltools' exceptions do not, but its frames do."""
    nodes = {node.name: node for node in program.graph.nodes}
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        variable = _CULPRIT_VARIABLES.get(frame.f_code.co_name, "")
        culprit = frame.f_locals.get(variable)
        name = getattr(culprit, "name", culprit)
        if variable == "pass_name":
            return f"pass {name}: ", []
        if name in nodes:
            return f"{_describe(nodes[name])}: ", [_origin(nodes[name])]
    return "", []


def _describe(node: Node) -> str:
    if node.op == "placeholder":
        return f"input {node.name}"
    is_operator = isinstance(node.target, OpOverload)
    return f"{node.target} at node {_origin(node)}" if is_operator else f"node {_origin(node)}"


def _origin(node: Node) -> str:
    """Decomposing renames nodes; the caller knows the one that this came from."""
    return next(iter(node.meta.get("from_node", ())), node).name
