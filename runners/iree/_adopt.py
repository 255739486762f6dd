"""Reads a .vmfb file that somebody else built."""

import re

import iree.runtime as rt

from runparity import Artifact, CannotExecute, Contents, Misfit, Port

from ._runtime import load_module

_TARGET = re.compile(
    rb"(?:embedded-elf|system-elf|vulkan-spirv|cuda-nvptx|rocm-hsaco|metal)-[-\w]+"
)
_INTERNAL = re.compile(r"^__|\$async$")
_FEATURES = re.compile(rb'cpu_features = "([^"]*)"')
# From LLVM's names to Linux's, for the extensions that kernels compute with. A CPU's name brings
# others too, such as sgx, whose absence explains no illegal instruction.
_LINUX_NAMES = {
    **{name: name for name in ("ssse3", "sse4a", "avx", "avx2", "fma", "fma4", "xop", "f16c")},
    **{name: name for name in ("bmi2", "gfni", "sve", "sve2", "sme", "i8mm", "bf16")},
    **{f"avx512{part}": f"avx512{part}" for part in ("f", "bw", "cd", "dq", "vl", "ifma", "vbmi")},
    **{f"avx512{part}": f"avx512_{part}" for part in ("vnni", "bf16", "fp16", "vbmi2")},
    **{f"amx-{part}": f"amx_{part}" for part in ("tile", "int8", "bf16")},
    "sse4.1": "sse4_1",
    "sse4.2": "sse4_2",
    "bmi": "bmi1",
    "avxvnni": "avx_vnni",
    "dotprod": "asimddp",
    "fullfp16": "asimdhp",
}
_RESULT = re.compile(r"%\w+: (?:tensor<((?:[\d?]+x)*)(\w+)>)?")
# MLIR's integers have no sign, so i8 could be either of two common dtypes.
_DTYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "i1": "bool",
}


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
    declaration = module.lookup_function(method).reflection.get("iree.abi.declaration")
    outputs = _outputs(declaration) if declaration else None
    return Contents(method, None, outputs, weights, cpu_features=_cpu_features(data))


def _outputs(declaration: str) -> list[Port]:
    """A module that was built from Turbine's output has no declaration."""
    return [
        Port("", _DTYPES[kind], [None if n == "?" else int(n) for n in sizes.split("x")[:-1]])
        if kind in _DTYPES
        else Port()
        for sizes, kind in _RESULT.findall(declaration.rpartition(") -> (")[2])
    ]


def _cpu_features(data: bytes) -> list[str] | None:
    """Those that all of its variants need. They stand in its message for a missing device."""
    variants = [{*listed.decode().split(",")} for listed in _FEATURES.findall(data)]
    if not variants:
        return None
    needed = set.intersection(*variants)
    return [linux for llvm, linux in _LINUX_NAMES.items() if f"+{llvm}" in needed]
