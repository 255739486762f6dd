"""iree-run-module on a device, and what it says of the GPUs there."""

import platform
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from runparity import CannotExecute

from ..devices import FETCH, Device, Remote, Tool, is_software, machine_name, wheel_file, with_gpu

_PROGRAM = "iree-run-module"
_TRIPLE = "--iree-llvmcpu-target-triple="
_LISTED = re.compile(r"^# --device=(\S+)\n#\s+(.*)\n((?:(?!# --device=).*\n)*)", re.MULTILINE)


class Listed(NamedTuple):
    """One of a driver's devices. Older releases print no `details`."""

    uri: str
    name: str
    details: dict[str, str]

    @property
    def is_software(self) -> bool:
        return self.details.get("type") == "cpu" or is_software(self.name)


class RunModule:
    """`runtime` is a build that is on the device already. Otherwise the wheel's is sent."""

    def __init__(
        self, device: Device, flags: Sequence[str], driver: str, runtime: str | None = None
    ) -> None:
        self._device, self._driver, self._runtime = device, driver, runtime
        self._triple = next((f for f in reversed(flags) if f.startswith(_TRIPLE)), None)
        self._on_cpu = driver.startswith("local")
        self._trial = [f"--dump_devices={driver.partition(':')[0]}"]
        self.remote = Remote(device, self._tool)

    @property
    def uri(self) -> str:
        """The very device that the hardware record describes."""
        return self._driver if self._on_cpu else self._gpu.uri

    @cached_property
    def hardware(self) -> dict[str, Any]:
        try:
            record = self.remote.hardware
        except CannotExecute as error:
            if self._on_cpu or "does not start" not in str(error):
                raise
            raise CannotExecute(f"{error} {self._cure}") from None
        if self._runtime:
            record = {**record, "runtime": f"{self._runtime}, the device's own"}
        if self._on_cpu:
            return record
        gpu = self._gpu
        name = gpu.details.get("name", gpu.name)
        driver = " ".join(filter(None, map(gpu.details.get, ("driver", "driver_info"))))
        return with_gpu(record, name, driver or self._driver, software=gpu.is_software)

    @property
    def _cure(self) -> str:
        return f"Install a GPU's driver there, or for Vulkan in software run: {FETCH}"

    @cached_property
    def _gpu(self) -> Listed:
        gpu = choose(listed_devices(self.remote.run(self._trial).stdout), self._driver)
        if gpu is None:
            raise CannotExecute(
                f"IREE finds no {self._driver} on device {self._device.name}. {self._cure}"
            )
        return gpu

    def _tool(self, machine: str) -> Tool:
        if self._triple:
            machine = machine_name(self._triple.removeprefix(_TRIPLE))
        elif self._on_cpu:
            machine = machine_name(platform.machine())
        if self._runtime:
            return Tool(self._runtime, machine, {}, self._trial)
        file = wheel_file("iree-base-runtime", f"iree/_runtime_libs/{_PROGRAM}", machine)
        return Tool(f"./{_PROGRAM}", machine, {_PROGRAM: file}, self._trial)


def listed_devices(dump: str) -> list[Listed]:
    return [
        Listed(uri, name.strip(), dict(re.findall(r"^(\w+): (.+)$", body, re.MULTILINE)))
        for uri, name, body in _LISTED.findall(dump)
    ]


def choose(devices: Sequence[Listed], driver: str) -> Listed | None:
    """The device that a URI names, or for a bare driver the first that is no software."""
    path = driver.partition("://")[2]
    if not path:
        return min(devices, key=lambda device: device.is_software, default=None)
    if path.isdigit():
        return devices[int(path)] if int(path) < len(devices) else None
    return next((device for device in devices if device.uri.lower() == driver.lower()), None)
