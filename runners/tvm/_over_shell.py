"""Executes on a device with a shell: TVM's runtime and a small program are sent there."""

import tempfile
from pathlib import Path
from typing import Any

from runparity import CannotExecute

from ..devices import Device, Remote, Tool, wheel_file
from ._helper import RAISED, SUCCEEDED, Target, build_helper

_PROGRAM = "tvm-execute"
_LIBRARIES = {
    "apache-tvm": "tvm/lib/libtvm_runtime.so",
    "apache-tvm-ffi": "tvm_ffi/lib/libtvm_ffi.so",
}


class OverShell:
    def __init__(self, device: Device, target: Target) -> None:
        self._device, self._target = device, target
        self._remote = Remote(device, self._tool)
        self._scratch = tempfile.TemporaryDirectory()

    @property
    def hardware(self) -> dict[str, Any]:
        return self._remote.hardware

    def execute(self, library: Path, request: bytes, deadline: float) -> tuple[int, bytes]:
        keep, send = {"model.so": library}, {"request": request}
        result = self._remote.run(["in/request", "out/reply"], keep=keep, send=send)
        if result.status not in (SUCCEEDED, RAISED) or "reply" not in result.files:
            raise self._device.lost(f"{_PROGRAM} could not read its inputs or write its outputs")
        return result.status, result.files["reply"]

    def name_of(self, library: Path) -> str:
        return "model.so"

    def close(self) -> None:
        self._remote.close()
        self._scratch.cleanup()

    def _tool(self, _: str) -> Tool:
        machine = self._target.machine
        if self._target.kind != "cpu":
            raise CannotExecute(f"TVM reaches a device's {self._target.kind} only through `rpc`.")
        libraries = [wheel_file(*place, machine) for place in _LIBRARIES.items()]
        # The runtime registers its functions as it loads, and no symbol of it is named.
        flags = ["-Wl,--no-as-needed", "-Wl,--allow-shlib-undefined", "-Wl,-rpath,$ORIGIN"]
        flags += [word for path in libraries for word in (f"-L{path.parent}", f"-l:{path.name}")]
        program = Path(self._scratch.name, _PROGRAM)
        program.write_bytes(build_helper(self._target.compiler, flags))
        return Tool(f"./{_PROGRAM}", machine, {f.name: f for f in (program, *libraries)}, [])
