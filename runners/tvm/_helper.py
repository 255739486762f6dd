"""Builds execute.c for a device, and reads and writes its files."""

from __future__ import annotations

import io
import math
import re
import subprocess
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runparity import CannotExecute, Unsupported, UsageError
from runparity.kit import DECLINES, failure, spell_dtype

from ._failures import shorten

if TYPE_CHECKING:
    import torch

SUCCEEDED, RAISED = 0, 1
_SOURCE = Path(__file__).with_name("execute.c")
# DLPack's numbers.
_DEVICES = {"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "rocm": 10, "hexagon": 16}
_DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    **{
        f"float8_{k}": (10 + n, 8) for n, k in enumerate(("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"))
    },
}


class Target(NamedTuple):
    """`compiler` builds for `machine`. `kind` and `ordinal` are TVM's device there."""

    machine: str
    compiler: str
    kind: str
    ordinal: int

    @property
    def device_type(self) -> int:
        return _DEVICES[self.kind]


def parse_device(written: str) -> tuple[str, int]:
    kind, _, index = written.strip().lower().partition(":")
    if kind not in _DEVICES or not (index or "0").isdigit():
        raise UsageError(f"option device is {written!r}. Choose from: {', '.join(_DEVICES)}.")
    return kind, int(index or 0)


def build_helper(compiler: str, flags: Sequence[str]) -> bytes:
    wheel = Path(str(metadata.distribution("apache-tvm-ffi").locate_file("tvm_ffi")))
    headers = [f"-I{wheel / part}" for part in ("include", "3rdparty/dlpack/include")]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "helper")
        command = [compiler, "-x", "c", str(_SOURCE), "-x", "none", *headers, *flags, f"-o{output}"]
        built = subprocess.run(command, capture_output=True, text=True, check=False)
        if built.returncode:
            raise CannotExecute(
                f"{compiler} cannot build the program that calls TVM on the device. Set the option "
                f"`linker` to a compiler for the target.\n{built.stderr.strip()[:1000]}"
            )
        return output.read_bytes()


def encode(target: Target, library: str, inputs: Sequence[torch.Tensor]) -> bytes:
    from runparity.kit import to_numpy

    parts = [f"{target.device_type} {target.ordinal} {library} {len(inputs)}\n".encode()]
    for tensor in inputs:
        dtype = spell_dtype(tensor.dtype)
        if dtype not in _DTYPES:
            raise Unsupported(f"DLPack has no type for {dtype}")
        numbers = [*_DTYPES[dtype], 1, tensor.dim(), *tensor.shape]
        parts += [" ".join(map(str, numbers)).encode(), b"\n", to_numpy(tensor).tobytes()]
    return b"".join(parts)


def decode(status: int, reply: bytes) -> list[torch.Tensor]:
    """The reply's tensors, for the status SUCCEEDED. For RAISED, it raises TVM's error."""
    from runparity.kit import from_bytes

    if status == RAISED:
        cause, _, detail = reply.decode(errors="replace").strip().partition("\n")
        refused = re.search(DECLINES, cause, re.I) is not None
        raise failure(shorten(cause), refused=refused, detail=detail)
    names = {numbers: name for name, numbers in _DTYPES.items()}
    stream, outputs = io.BytesIO(reply), []
    while line := stream.readline():
        code, bits, lanes, _, *shape = map(int, line.split())
        if (code, bits) not in names or lanes != 1:
            raise failure(f"an output has DLPack's type {code}, {bits}, {lanes}", refused=False)
        data = stream.read(math.prod(shape) * bits // 8)
        outputs.append(from_bytes(data, names[code, bits], shape))
    return outputs
