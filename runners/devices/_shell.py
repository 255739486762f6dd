"""One connection to a device: a shell that lives as long as it is needed, and its folder."""

import contextlib
import io
import os
import select
import shlex
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn

from runparity import UsageError

from ._device import Device, last_line

_AGENT = Path(__file__).with_name("agent.sh")
_CHUNK = 2**20
_CONNECT_SECONDS = 60
_LEAVE_SECONDS = 5
# tar warns of a time at the epoch, and of one ahead of a board's clock.
_FILE_TIME = 86_400


class Result(NamedTuple):
    """`files` are what the job wrote into `out/`, by name."""

    status: int
    stdout: str
    stderr: str
    files: dict[str, bytes]


class Shell:
    """The device removes the folder and ends its job whenever the connection closes."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kept: dict[str, object] = {}
        self._received = bytearray()
        self._loss = ""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = device.shell_command()
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
            )
        except OSError as error:
            self._errors.close()
            raise UsageError(
                f"device {device.name}: cannot start {command[0]}: {error.strerror}. Install it."
            ) from None
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._greet()

    def run(
        self,
        script: str,
        *,
        keep: Mapping[str, Path] | None = None,
        send: Mapping[str, bytes] | None = None,
        seconds: float | None = None,
    ) -> Result:
        """Send the files, run the script and fetch `out/`, in one round trip.

        `keep` are files that stay, and travel again only when they change. `send` appear under
        `in/`, for this job alone. A device that takes over `seconds` is lost.
        """
        if self._loss:
            raise self._device.lost(self._loss)
        marks = {name: _mark(path) for name, path in (keep or {}).items()}
        files = {
            n: p.read_bytes() for n, p in (keep or {}).items() if self._kept.get(n) != marks[n]
        }
        files |= {f"in/{name}": data for name, data in (send or {}).items()}
        request = _archive({**files, "job": os.fsencode(script)})
        deadline = seconds and time.monotonic() + seconds
        try:
            self._write(b"%d\n" % len(request), request)
            status, size = map(int, self._await("done", deadline).split())
            reply = _members(self._read(size, deadline))
            stdout, stderr = (reply.pop(n).decode(errors="replace") for n in ("stdout", "stderr"))
        except (EOFError, OSError, ValueError, KeyError, tarfile.TarError) as error:
            ours = (
                "it did not answer" if isinstance(error, TimeoutError) else "the connection closed"
            )
            self._loss = last_line(self._end()) or ours
            raise self._device.lost(self._loss) from None
        self._kept |= marks
        return Result(status, stdout, stderr, reply)

    def close(self) -> None:
        if not self._loss:
            self._loss = "the connection was closed"
            self._end()

    def _greet(self) -> None:
        serve = f"serve {shlex.quote(self._device.folder or '')}\n"
        try:
            self._write(_AGENT.read_bytes(), os.fsencode(serve))
            self._await("ready", time.monotonic() + _CONNECT_SECONDS)
        except (EOFError, OSError):
            raise self._device.unreachable(self._end()) from None

    def _await(self, word: str, deadline: float | None) -> str:
        """Return the rest of the agent's line. A login script may have printed others before."""
        while True:
            while (end := self._received.find(b"\n")) < 0:
                self._fill(deadline)
            line = self._read(end + 1, deadline).decode(errors="replace").strip()
            if line.startswith(f"runparity {word}"):
                return line.removeprefix(f"runparity {word}")
            if line.startswith("runparity unfit "):
                self._refuse(line.removeprefix("runparity unfit "))

    def _refuse(self, reason: str) -> NoReturn:
        said = last_line(self._end())
        cure = f"({said}). Set `folder` to a writable one." if said else "tool. Install it."
        raise UsageError(f"device {self._device.name}: {reason} {cure}")

    def _write(self, *parts: bytes) -> None:
        self._input.writelines(parts)
        self._input.flush()

    def _read(self, size: int, deadline: float | None) -> bytes:
        while len(self._received) < size:
            self._fill(deadline)
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def _fill(self, deadline: float | None) -> None:
        left = deadline and max(deadline - time.monotonic(), 0)
        if not select.select([self._output], [], [], left)[0]:
            raise TimeoutError
        if not (data := os.read(self._output.fileno(), _CHUNK)):
            raise EOFError
        self._received += data

    def _end(self) -> str:
        """Hang up, give the device time to tidy, and return what the transport complained of."""
        with contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(_LEAVE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._output.close()
        with self._errors:
            self._errors.seek(0)
            return self._errors.read().decode(errors="replace")


def _mark(path: Path) -> object:
    stat = path.stat()
    return path, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _archive(files: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(data), 0o700, _FILE_TIME
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def _members(data: bytes) -> dict[str, bytes]:
    """Read in memory: nothing that a device names becomes a path on the host."""
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        return {
            member.name.removeprefix("out/"): content.read()
            for member in archive
            if member.isfile() and (content := archive.extractfile(member))
        }
