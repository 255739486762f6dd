"""A native program on a device: sending it, running it, and telling whose fault a failure is."""

import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from runparity import CannotExecute, UsageError

from ._device import Device, last_line
from ._facts import PROBE, Facts
from ._shell import Result, Shell
from ._wheels import FETCH

_TRIAL_SECONDS = 120
_MAX_LOG = 20_000
# By Linux's numbers. Any other signal comes from outside, as at a shutdown.
_FAULTS = {4: "ILL", 5: "TRAP", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 31: "SYS"}
_OUTSIDE = (1, 2, 3, 13, 15)
_BY_SIGNAL = 128
# The plainest ARMv8-A core, so that code which needs more shows as SIGILL.
_QEMU_CPUS = {"aarch64": ("-cpu", "cortex-a53")}
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")


class Tool(NamedTuple):
    """`program` is a path on the device, and `files` are what it needs there, itself included.

    `trial` are arguments with which it does no work and succeeds.
    """

    program: str
    machine: str
    files: Mapping[str, Path]
    trial: Sequence[str]


class Remote:
    """`find_tool` is given the device's architecture. The connection opens on first use."""

    def __init__(self, device: Device, find_tool: Callable[[str], Tool]) -> None:
        if device.rpc:
            raise UsageError(f"device {device.name} is an RPC server, which only TVM can use.")
        self._device, self._find_tool = device, find_tool

    @cached_property
    def hardware(self) -> dict[str, Any]:
        """Raises CannotExecute if the program does not start there."""
        trial = self._try()
        if trial.status:
            cause = last_line(trial.stderr) or f"exit status {trial.status}"
            raise CannotExecute(
                f"{self._name} does not start on device {self._device.name}: {cause}. "
                "Check the device's `command` and `folder`."
            )
        # QEMU answers this variable in place of the program, behind any wrapper or binfmt_misc.
        qemu = re.search(r"(qemu-\S+) version (\S+)", self._try(QEMU_VERSION="1").stdout)
        emulator = f"{qemu[1]} {qemu[2]}" if qemu else ""
        record = self._facts.record(self._device, self._tool.machine, emulator)
        return {**record, "command": shlex.join(self._prefix)} if self._prefix else record

    def run(
        self,
        arguments: Sequence[str],
        *,
        keep: Mapping[str, Path] | None = None,
        send: Mapping[str, bytes] | None = None,
    ) -> Result:
        """Return the result if the program exited by itself, well or not.

        A death of its own making raises CalledProcessError, and anything else DeviceLost.
        """
        files = {**self._tool.files, **(keep or {})}
        result = self._shell.run(self._script(arguments), keep=files, send=send)
        sys.stderr.write(result.stderr[:_MAX_LOG])
        if not result.status:
            return result
        if result.status - _BY_SIGNAL in _OUTSIDE:
            raise self._device.lost(f"{self._name} was ended from outside")
        if _DISK_FULL.search(result.stderr):
            raise self._device.lost("its disk is full")
        if (trial := self._try()).status:
            raise self._device.lost(f"{self._name} no longer starts: {last_line(trial.stderr)}")
        if result.status - _BY_SIGNAL in _FAULTS:
            raise died_of(result.status - _BY_SIGNAL, self._name)
        return result

    def close(self) -> None:
        if "_shell" in vars(self):
            self._shell.close()

    @cached_property
    def _shell(self) -> Shell:
        return Shell(self._device)

    @cached_property
    def _facts(self) -> Facts:
        return Facts(self._shell.run(PROBE.read_text(), seconds=_TRIAL_SECONDS).stdout)

    @cached_property
    def _tool(self) -> Tool:
        return self._find_tool(self._facts.machine)

    @property
    def _name(self) -> str:
        return self._tool.program.rpartition("/")[2]

    @cached_property
    def _prefix(self) -> Sequence[str]:
        """Without a `command`, a device of another architecture runs the program under QEMU."""
        machine = self._tool.machine
        if self._device.command or self._facts.can_start(machine):
            return self._device.command
        qemu, libraries = f"qemu-{machine}", f"/usr/{machine}-linux-gnu"
        test = f"command -v {shlex.quote(qemu)} && test -d {shlex.quote(libraries)}"
        if self._shell.run(test, seconds=_TRIAL_SECONDS).status:
            raise CannotExecute(
                f"device {self._device.name} is {self._facts.machine}, and needs {qemu} and "
                f"{libraries} to run {machine} programs. There, run: {FETCH}"
            )
        return [qemu, *_QEMU_CPUS.get(machine, ()), "-L", libraries]

    def _try(self, **environment: str) -> Result:
        script = self._script(self._tool.trial, **environment)
        return self._shell.run(script, keep=self._tool.files, seconds=_TRIAL_SECONDS)

    def _script(self, arguments: Sequence[str], **environment: str) -> str:
        variables = {**self._device.environment, **environment}
        lines = [shlex.join(["export", f"{name}={value}"]) for name, value in variables.items()]
        words = ["exec", *self._prefix, self._tool.program, *arguments]
        return "\n".join([*lines, shlex.join(words), ""])


def died_of(number: int, program: str) -> subprocess.CalledProcessError:
    """The error that makes a cell `crash`, for a signal by its number on Linux."""
    ours = getattr(signal, f"SIG{_FAULTS.get(number)}", number)
    return subprocess.CalledProcessError(-ours, program)
