"""A worker's children: starting them, and leaving none behind."""

import contextlib
import ctypes
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

# Apple's frameworks do not survive a fork, nor do some vendors' libraries.
CAN_FORK = sys.platform == "linux" and not os.environ.get("RUNPARITY_NO_FORK")

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    _libc.fflush(None)


def return_free_memory() -> None:
    """glibc keeps what was freed in the middle of its heap. Other libraries have no such call."""
    if trim := getattr(_libc, "malloc_trim", None):
        trim(0)


def end_with_parent() -> None:
    if CAN_FORK:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


class Family:
    def __init__(self) -> None:
        self._workers: set[int] = set()
        self._residents: set[int] | None = None
        if CAN_FORK:
            # Orphaned descendants become this process's children, so they can be found.
            _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def branch(self, launch: dict[str, Any], channel: int, log: int) -> int:
        """Start a worker. Like fork, this returns 0 in the child, where there is forking."""
        if self._residents is None:
            self._residents = _children()
        flush_output()
        pid = os.fork()
        if pid:
            self._workers.add(pid)
            return pid
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        if not CAN_FORK:
            os.set_inheritable(channel, True)
            os.execv(sys.executable, [*sys.orig_argv[:-1], json.dumps(launch)])
        end_with_parent()
        return 0

    def reap(self, pid: int) -> int:
        """End a worker with all that it started. Returns its status, negative for a signal."""
        status = _end(pid)
        self._workers.discard(pid)
        while orphans := _children() - self._workers - (self._residents or set()):
            for orphan in orphans:
                _end(orphan)
        return status

    def end_all(self) -> None:
        while children := self._workers | _children():
            self._workers.clear()
            for child in children:
                _end(child)


def _end(pid: int) -> int:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:
        return -signal.SIGKILL


def _children() -> set[int]:
    me = os.getpid()
    with contextlib.suppress(OSError):
        return set(map(int, Path(f"/proc/{me}/task/{me}/children").read_text().split()))
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == me:
                found.add(int(stat.parent.name))
    return found
