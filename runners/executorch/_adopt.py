"""Reads a .pte file that somebody else built."""

import json
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type

from runparity import Artifact, Contents, LoweredOp, Misfit, Port
from runparity.kit import spell_dtype

from ._delegates import delegated
from ._graphs import kernel_name
from ._runtime import MANIFEST, PROGRAM, WEIGHTS, has_backend, kernels

_CHANNELS_LAST = [0, 2, 3, 1]
_NUMBERS = {schema.Double: "float64", schema.Int: "int64", schema.Bool: "bool"}
_HALVES = {"bf16": "bfloat16", "fp16": "float16"}
_BITS = re.compile(r"(?:^q[a-z]*int|embedding_)([248])(?:bit|$)")
# The kernels by which a program writes to its buffers.
_WRITING = ("aten::copy_", "llama::update_cache", "llama::sdpa_with_kv_cache")


class Reading(NamedTuple):
    contents: Contents
    delegates: set[str]
    kernels: list[str]
    # The inputs that it takes in that layout.
    channels_last: list[int]
    half_dtype: str | None
    # The inputs that are Python's numbers.
    numbers: list[int]


def read(artifact: Artifact) -> Reading:
    data = artifact.path.read_bytes()
    if data[4:6] != b"ET":
        raise Misfit("it is no ExecuTorch program. Expected what `write_to_file` writes.")
    file = deserialize_pte_binary(data)
    plans = {plan.name: plan for plan in file.program.execution_plan}
    # The others only return a constant.
    computing = [name for name, plan in plans.items() if plan.inputs]
    plan = plans[artifact.choose_method(computing, "forward")]
    delegates = {delegate.id for delegate in plan.delegates}
    if "TOSABackend" in delegates:
        raise Misfit("it is built for TOSA. Add --runner executorch-tosa.")
    if lacking := sorted(name for name in delegates if not has_backend(name)):
        raise Misfit(
            f"it is built for {', '.join(lacking)}, which ExecuTorch lacks on this machine. "
            "Check it on one that has it."
        )
    needed = sorted(map(kernel_name, plan.operators))
    if lacking := sorted({*needed} - kernels(needed)):
        raise Misfit(
            f"it calls {', '.join(lacking)}, which the installed runtime lacks. Check it with a "
            "build of ExecuTorch that has the kernels of your app."
        )
    inputs, outputs = ([plan.values[i].val for i in side] for side in (plan.inputs, plan.outputs))
    tensors = [value for value in inputs if type(value) not in _NUMBERS]
    if not all(isinstance(value, schema.Tensor) for value in (*tensors, *outputs)):
        raise Misfit("it takes or gives a value that is no tensor. Export it with tensors only.")
    inner = delegated(file.program, plan)
    own_keys = {*file.named_data.pte_data} if file.named_data else set()
    is_split = any(_is_external(value.val) for value in plan.values) or inner.keys - own_keys
    is_stateful = any(name.startswith(_WRITING) for name in needed)
    quantised = [name for name in needed if name.startswith("quantized_decomposed")]
    widths = [
        int(match[1]) for name in (*inner.weights, *quantised) if (match := _BITS.search(name))
    ]
    contents = Contents(
        plan.name,
        _as_tokens(list(map(port_of, inputs, _names(plan))), is_stateful),
        list(map(port_of, outputs, _output_names(plan))),
        artifact.require_weights(".ptd") if artifact.weights or is_split else None,
        methods=computing,
        bits=min(widths, default=8 if quantised else 0),
        quantises_activations=any(name.startswith("q") for name in inner.activations)
        or any("::quantize" in name for name in quantised),
        is_stateful=is_stateful,
    )
    types = {port_of(v.val).dtype for v in plan.values if isinstance(v.val, schema.Tensor)}
    types |= {_HALVES.get(name) for name in inner.weights | inner.activations}
    half = next((name for name in _HALVES.values() if name in types), None)
    strided = [i for i, tensor in enumerate(inputs) if _is_channels_last(tensor)]
    numbers = [index for index, value in enumerate(inputs) if type(value) in _NUMBERS]
    return Reading(contents, delegates, needed, strided, half, numbers)


def adopt(artifact: Artifact, folder: Path, expects_delegate: bool) -> list[LoweredOp]:
    reading = read(artifact)
    shutil.copyfile(artifact.path, folder / PROGRAM)
    if artifact.weights:
        shutil.copyfile(artifact.weights, folder / WEIGHTS)
    manifest: dict[str, Any] = {"origins": {}, "unbounded": False, "method": artifact.method}
    manifest |= {"channels_last": reading.channels_last, "kernels": reading.kernels}
    manifest["numbers"] = reading.numbers
    (folder / MANIFEST).write_text(json.dumps(manifest))
    # The file does not say how many operators a delegate took, unless it took none.
    is_taken = False if expects_delegate and not reading.delegates else None
    return [LoweredOp(name, [], is_taken) for name in reading.kernels]


def _is_channels_last(value: Any) -> bool:
    return isinstance(value, schema.Tensor) and [*value.dim_order] == _CHANNELS_LAST


def _is_external(value: Any) -> bool:
    info = getattr(value, "extra_tensor_info", None)
    return info is not None and info.location == schema.TensorDataLocation.EXTERNAL


def _names(plan: Any) -> list[str]:
    """Only keyword arguments keep their names, and they come last."""
    _, tree = json.loads(plan.container_meta_type.encoded_inp_str)
    keywords = tree["children_spec"][1]
    is_flat = all(child["type"] is None for child in keywords["children_spec"])
    names: list[str] = json.loads(keywords["context"]) if is_flat else []
    return [""] * (len(plan.inputs) - len(names)) + names


def _output_names(plan: Any) -> list[str]:
    """Those of a dict, or of a model's output from transformers."""
    _, tree = json.loads(plan.container_meta_type.encoded_out_str)
    is_flat = all(child["type"] is None for child in tree["children_spec"])
    keys = json.loads(tree["context"]) if is_flat and str(tree["context"]).startswith("[") else []
    return list(map(str, keys)) if len(keys) == len(plan.outputs) else [""] * len(plan.outputs)


def _as_tokens(ports: list[Port], is_stateful: bool) -> list[Port]:
    """ExecuTorch's language models take tokens and their positions, and name neither."""
    forms = [(port.name, port.dtype, len(port.shape or ())) for port in ports]
    if not (is_stateful and forms == [("", "int64", 2), ("", "int64", 1)]):
        return ports
    return [ports[0]._replace(name="input_ids"), ports[1]._replace(name="cache_position")]


def port_of(tensor: Any, name: str = "") -> Port:
    """Of a tensor whose sizes vary, the file has only the highest, and not which of them vary."""
    if type(tensor) in _NUMBERS:
        return Port(name, _NUMBERS[type(tensor)], [])
    dtype = spell_dtype(get_scalar_type(tensor.scalar_type))
    if tensor.shape_dynamism == schema.TensorShapeDynamism.STATIC:
        return Port(name, dtype, list(tensor.sizes))
    sizes = [1 if size == 1 else None for size in tensor.sizes]
    return Port(name, dtype, sizes, limits=[(0, size) for size in tensor.sizes])
