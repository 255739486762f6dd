"""Reads a .pte file that somebody else built."""

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type

from runparity import Artifact, Contents, LoweredOp, Misfit, Port
from runparity.kit import spell_dtype

from ._graphs import kernel_name
from ._runtime import MANIFEST, PROGRAM, WEIGHTS, has_backend, kernels

_CHANNELS_LAST = [0, 2, 3, 1]


class Reading(NamedTuple):
    contents: Contents
    delegates: set[str]
    kernels: list[str]
    # The inputs that it takes in that layout.
    channels_last: list[int]


def read(artifact: Artifact) -> Reading:
    data = artifact.path.read_bytes()
    if data[4:6] != b"ET":
        raise Misfit("it is no ExecuTorch program. Expected what `write_to_file` writes.")
    plans = {plan.name: plan for plan in deserialize_pte_binary(data).program.execution_plan}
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
    if lacking := sorted({*needed} - kernels()):
        raise Misfit(
            f"it calls {', '.join(lacking)}, which the installed runtime lacks. Check it with a "
            "build of ExecuTorch that has the kernels of your app."
        )
    inputs, outputs = ([plan.values[i].val for i in side] for side in (plan.inputs, plan.outputs))
    if not all(isinstance(value, schema.Tensor) for value in (*inputs, *outputs)):
        raise Misfit("it takes or gives a value that is no tensor. Export it with tensors only.")
    is_split = artifact.weights or any(_is_external(value.val) for value in plan.values)
    contents = Contents(
        plan.name,
        list(map(port_of, inputs, _names(plan))),
        list(map(port_of, outputs)),
        artifact.require_weights(".ptd") if is_split else None,
    )
    strided = [i for i, tensor in enumerate(inputs) if [*tensor.dim_order] == _CHANNELS_LAST]
    return Reading(contents, delegates, needed, strided)


def adopt(artifact: Artifact, folder: Path, expects_delegate: bool) -> list[LoweredOp]:
    reading = read(artifact)
    shutil.copyfile(artifact.path, folder / PROGRAM)
    if artifact.weights:
        shutil.copyfile(artifact.weights, folder / WEIGHTS)
    manifest = {"origins": {}, "unbounded": False, "method": artifact.method}
    (folder / MANIFEST).write_text(json.dumps({**manifest, "channels_last": reading.channels_last}))
    # The file does not say how many operators a delegate took, unless it took none.
    delegated = False if expects_delegate and not reading.delegates else None
    return [LoweredOp(name, [], delegated) for name in reading.kernels]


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


def port_of(tensor: Any, name: str = "") -> Port:
    is_static = tensor.shape_dynamism == schema.TensorShapeDynamism.STATIC
    shape = [size if is_static else None for size in tensor.sizes]
    return Port(name, spell_dtype(get_scalar_type(tensor.scalar_type)), shape)
