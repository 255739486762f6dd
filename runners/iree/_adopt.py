"""Reads a .vmfb file that somebody else built."""

import re

import iree.runtime as rt

from runparity import Artifact, CannotExecute, Contents, Misfit

from ._runtime import load_module

_TARGET = re.compile(
    rb"(?:embedded-elf|system-elf|vulkan-spirv|cuda-nvptx|rocm-hsaco|metal)-[-\w]+"
)
_INTERNAL = re.compile(r"^__|\$async$")


def read(artifact: Artifact, driver: str | None) -> Contents:
    """Without a `driver`, it is for another machine, and is not tried here."""
    data = artifact.path.read_bytes()
    module = rt.VmModule.copy_buffer(rt.VmInstance(), data)
    functions = [name for name in module.function_names if not _INTERNAL.search(name)]
    method = artifact.choose_method(functions, "main")
    is_split = b"io_parameters.load" in data or b"io_parameters.gather" in data
    if is_split and driver is None:
        raise Misfit("its weights are in a separate file, which cannot be sent to a device.")
    weights = artifact.require_weights(".irpa", ".safetensors", ".gguf") if is_split else None
    try:
        if driver:
            load_module(data, weights, driver)
    except CannotExecute:
        targets = ", ".join(sorted({name.decode() for name in _TARGET.findall(data)}))
        raise Misfit(
            f"it is built for {targets or 'another target'}, which the driver {driver} cannot run "
            "on this machine. Name a runner with that device, such as iree-aarch64 or iree-vulkan."
        ) from None
    return Contents(method, weights=weights)
