"""The emulators and hypervisors that are known, and whether this machine is emulated."""

import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

_NAMES = (
    "/proc/device-tree/model",
    "/sys/class/dmi/id/product_name",
    "/sys/class/dmi/id/sys_vendor",
)
_MODELS = re.compile(r"qemu|dummy-virt|riscv-virtio|\bfvp\b|gem5|ranchu|goldfish|bochs", re.I)
# A guest of one of these executes on the real processor.
_HYPERVISORS = {"kvm", "amazon", "google", "apple", "microsoft", "vmware", "xen", "parallels"}
# These run a program of the machine's own architecture, on a processor that they imitate.
_PREFIXES = {"sde", "sde64", "armie", "valgrind"}


def machine_emulator(names: Iterable[str], hypervisor: str) -> str:
    """Name the emulator that a machine's names show, or return "".

    `hypervisor` is what `systemd-detect-virt --vm` prints there.
    """
    model = next(filter(_MODELS.search, names), "")
    return f"a model of a machine ({model})" if model and hypervisor not in _HYPERVISORS else ""


def command_emulator(command: Iterable[str]) -> str:
    """Name the emulator of the machine's own architecture that a command starts, or return ""."""
    return next((name for word in command if (name := Path(word).name) in _PREFIXES), "")


@functools.cache
def host_emulator() -> str:
    """Name the emulator, or return "" if nothing shows one."""
    if sys.platform == "darwin":
        return "Rosetta" * (_printed("/usr/sbin/sysctl", "-n", "sysctl.proc_translated") == "1")
    # QEMU hides itself only from the process that it runs.
    program = Path(_printed("readlink", f"/proc/{os.getpid()}/exe")).name
    if program.startswith("qemu-"):
        return program
    if _read("/proc/sys/kernel/arch") not in ("", platform.machine()):
        return "a program on another architecture"
    hypervisor = _printed("systemd-detect-virt", "--vm")
    return machine_emulator([*map(_read, _NAMES), hypervisor], hypervisor)


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def _printed(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        return ""
