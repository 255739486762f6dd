"""Executes a Core AI asset."""

import asyncio
import functools
import json
import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

# On macOS 27 the system's framework would otherwise choose a device.
os.environ.pop("USE_OS_COREAI", None)
os.environ["USE_LOCAL_COREAI"] = "1"

import torch
from coreai.authoring import AIModelAsset
from coreai.runtime import NDArray
from safetensors.torch import load_file, save_file

from runparity import Artifact, Contents, Misfit, Port
from runparity.kit import array_instance, explained, programs, to_numpy

ASSET = "model.aimodel"
_CALL = "call.json"
_STATE = "state.safetensors"


def describe_call(
    folder: Path, program: torch.export.ExportedProgram, function: str, is_adopted: bool = False
) -> None:
    """Store what an asset forgets: the types before narrowing, and the buffers' first values."""
    returned = [node.name for node in programs.user_outputs(program)]
    new_values = program.graph_signature.user_inputs_to_mutate
    written = dict(zip(new_values, programs.mutated_inputs(program), strict=True))
    # A tensor that is returned twice is one output of the asset, and a state is none.
    own = [name for name in dict.fromkeys(returned) if name not in written]
    call = {
        "function": function,
        "outputs": programs.output_dtypes(program),
        "count": len(own),
        # Among the asset's outputs, followed by the inputs.
        "places": [own.index(n) if n in own else len(own) + written[n] for n in returned],
        "written": sorted(written.values()),
    }
    if is_adopted and not written:
        # A user's own asset gives its own outputs, in its own types.
        call |= {"outputs": [], "count": None}
    (folder / _CALL).write_text(json.dumps(call))
    held = {**program.constants, **program.state_dict}
    mutated = programs.mutated_buffers(program)
    buffers = [held[name] for name in program.graph_signature.buffers if name in mutated]
    save_file(
        {str(i): b.detach().clone().contiguous() for i, b in enumerate(buffers)}, folder / _STATE
    )


def read(artifact: Artifact) -> Contents:
    model = open_model(artifact.path)
    method = artifact.choose_method(model.function_names, "main")
    about = model.load_function(method).desc
    inputs = [_port(name, about.input_descriptor(name)) for name in about.input_names]
    outputs = [_port(name, about.output_descriptor(name)) for name in about.output_names]
    is_stateful = bool(about.state_names)
    return Contents(method, inputs, outputs, methods=model.function_names, is_stateful=is_stateful)


def instance(
    folder: Path, carriers: Mapping[str, str], **options: Any
) -> Callable[..., list[torch.Tensor]]:
    call, buffers = json.loads((folder / _CALL).read_text()), load_file(folder / _STATE)
    with explained():
        function = open_model(folder / ASSET).load_function(call["function"], **options)
    about = function.desc
    # An input that the program writes to is a state too, after the buffers.
    written, names = call["written"], about.state_names
    if len(names) != (count := len(buffers) + len(written)):
        raise Misfit(f"it has {len(names)} states, and the model {count}.")
    first = (to_numpy(buffers[str(index)]) for index in range(len(buffers)))
    narrowed = [array.astype(carriers.get(array.dtype.name, array.dtype)) for array in first]
    state = dict(zip(names, map(NDArray, narrowed), strict=False))

    def predict(arrays: list[Any]) -> list[Any]:
        with explained():
            given = [NDArray(array) for array in arrays]
            read = (each for index, each in enumerate(given) if index not in written)
            inputs = dict(zip(about.input_names, read, strict=True))
            held = zip(names[len(buffers) :], (given[index] for index in written), strict=True)
            results = _loop().run_until_complete(function(inputs, {**state, **dict(held)}))
            for array, seen in zip(arrays, given, strict=True):
                array[...] = seen.numpy().reshape(array.shape)
            outputs = [results[name].numpy() for name in about.output_names]
        if len(outputs) != call["count"]:
            return outputs
        return [[*outputs, *arrays][place] for place in call["places"]]

    return array_instance(predict, carriers, call["outputs"])


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


_open = AsyncExitStack()


@functools.lru_cache(maxsize=1)
def open_model(asset: Path) -> Any:
    """Opening an asset compiles it, so a cell's vectors share the model. It holds no state."""
    _loop().run_until_complete(_open.aclose())
    executable = AIModelAsset.load(asset).executable()
    return _loop().run_until_complete(_open.enter_async_context(executable))


def _port(name: str, about: Any) -> Port:
    sizes = [None if size is None or size < 0 else size for size in about.shape]
    return Port(name, str(about.dtype), sizes)
