"""The hardware record, from what a device says of itself."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runparity.kit import command_emulator, machine_emulator

from ._device import Device

PROBE = Path(__file__).with_name("probe.sh")

_ALIASES = {"arm64": "aarch64", "amd64": "x86_64"}
# PoCL calls its device after its driver, as in pthread-NAME or cpu-NAME.
_SOFTWARE_GPUS = re.compile(
    r"llvmpipe|lavapipe|softpipe|swiftshader|basic render|\bpocl\b|^(pthread|basic|cpu)(-|$)", re.I
)


def machine_name(written: str) -> str:
    """The architecture of a target triple, or of what `uname -m` prints."""
    name = written.strip().lower().partition("-")[0]
    return _ALIASES.get(name, name)


def is_software(gpu: str) -> bool:
    """Whether a GPU's name is that of a driver which computes on the CPU."""
    return _SOFTWARE_GPUS.search(gpu) is not None


def with_gpu(
    record: Mapping[str, Any], name: str, driver: str, *, software: bool = False
) -> dict[str, Any]:
    """The record of a machine whose GPU executes."""
    record = {**record, "device": name, "gpu": name, "driver": driver}
    if software or is_software(name) or name.strip() == record.get("cpu"):
        record |= {"device": f"software device: {name}", "software_device": True}
        record.setdefault("emulator", name)
    return record


def local_record() -> dict[str, Any]:
    probe = subprocess.run(["sh", PROBE], capture_output=True, check=False)
    facts = Facts(probe.stdout.decode(errors="replace"))
    return facts.record(Device(), facts.machine)


class Facts:
    """The output of `PROBE`."""

    def __init__(self, printed: str) -> None:
        parts = re.split(r"^@@(\w+)\n", printed.replace("\0", ""), flags=re.MULTILINE)
        self._sections = dict(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True))
        self.machine = machine_name(self["machine"])

    def __getitem__(self, section: str) -> str:
        return self._sections.get(section, "")

    def record(self, device: Device, machine: str, emulator: str = "") -> dict[str, Any]:
        """`machine` is the program's architecture, and `emulator` one that was seen to run it.

        The record has the key `emulator` unless the program ran on the processor itself.
        """
        cpu, features = self._cpu()
        kernel = f"{self['system']} {self['release']}"
        record = {
            "device": f"{self['board']}, {cpu}" if self["board"] else cpu,
            "cpu": cpu,
            "features": features,
            "platform": f"{self['system'].lower()}-{machine}",
            "os": f"{self['distribution']}, {kernel}" if self["distribution"] else kernel,
            "hostname": self["hostname"],
            "transport": device.transport,
        }
        if emulator := emulator or self._emulator(device, machine):
            emulated = f"{machine} emulated by {emulator}"
            record |= {"device": emulated, "cpu": emulated, "emulator": emulator}
            if self._is_foreign(machine):
                record |= {"features": [], "emulator_host": cpu}
        return record

    def _emulator(self, device: Device, machine: str) -> str:
        if (parent := self["parent"].rpartition("/")[2]).startswith("qemu-"):
            return parent
        if prefix := command_emulator(device.command):
            return prefix
        if self._is_foreign(machine):
            return "a program on another architecture"
        names = (self["board"], self["vendor"], self["hypervisor"], self._cpu()[0])
        if model := machine_emulator(names, self["hypervisor"]):
            return model
        return "something that the configuration declares" if device.emulated else ""

    def can_start(self, machine: str) -> bool:
        """Whether its shell is of the same family as a program for that machine."""
        return _family(self.machine) == _family(machine)

    def _is_foreign(self, machine: str) -> bool:
        """An emulated shell misreports `uname`, but not the kernel's own files."""
        is_x86 = "vendor_id" in self._fields() and "flags" in self._fields()
        actual = [self.machine, machine_name(self["kernel_machine"]), "x86_64" * is_x86]
        return any(_family(name) != _family(machine) for name in actual if name)

    def _fields(self) -> dict[str, list[str]]:
        fields: dict[str, list[str]] = {}
        for line in self["cpuinfo"].splitlines():
            key, _, value = line.partition(":")
            fields.setdefault(key.strip(), []).append(value.strip())
        return fields

    def _cpu(self) -> tuple[str, list[str]]:
        fields = self._fields()
        cores = zip(fields.get("CPU implementer", []), fields.get("CPU part", []), strict=False)
        names = [f"implementer {maker} part {part}" for maker, part in cores]
        names = names or fields.get("model name") or fields.get("uarch") or [self["cpu"]]
        listed = fields.get("flags") or fields.get("Features") or fields.get("isa") or [""]
        cpu = " + ".join(dict.fromkeys(names)) or self.machine
        return cpu, sorted(listed[0].lower().split())


def _family(machine: str) -> str:
    """A 64-bit processor runs its 32-bit programs itself."""
    if re.fullmatch(r"i\d86|x86_64", machine):
        return "x86"
    return "arm" if machine.startswith(("arm", "aarch64", "thumb")) else machine
