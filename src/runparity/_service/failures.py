"""What an exception in a worker says about the runtime."""

import errno
import re
import signal
import subprocess
from collections.abc import Iterator
from typing import Any

from runparity._api.artifacts import Misfit
from runparity._api.runner import Blaming, CannotExecute, DeviceLost, Unsupported
from runparity._base.errors import HarnessFault, UsageError, describe_exception

_MAX_MESSAGE = 4000
_FATAL_SIGNALS = [getattr(signal, f"SIG{n}") for n in ("ABRT", "BUS", "FPE", "ILL", "KILL", "SEGV")]
_OF_THE_MOMENT = re.compile(r"No space left|Cannot allocate|bad_alloc|Too many open files")


def classify(error: Exception) -> dict[str, Any]:
    """`lasting` is whether the same program would surely fail the same way again."""
    causes = list(_causes(error))
    status, message = _status(error, causes)
    is_circumstantial = any(
        isinstance(cause, OSError | MemoryError | ImportError | subprocess.TimeoutExpired)
        for cause in causes
    )
    lasting = status in ("unsupported", "error") and not is_circumstantial
    if len(message) > _MAX_MESSAGE:
        message = f"{message[:_MAX_MESSAGE]} ... (the log has the rest)"
    return {
        "status": status,
        "message": message.encode(errors="replace").decode(),
        "nodes": list(map(str, error.nodes)) if isinstance(error, Blaming) else [],
        "lasting": lasting and not _OF_THE_MOMENT.search(str(error)),
    }


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"died of {signal.Signals(-status).name}"
    except ValueError:
        return f"died of signal {-status}"


def _status(error: Exception, causes: list[BaseException]) -> tuple[str, str]:
    said = str(error).strip() or type(error).__name__
    if isinstance(error, Misfit):
        return "invalid", said
    if isinstance(error, DeviceLost | HarnessFault | UsageError):
        return "incomplete", said
    if isinstance(error, Unsupported):
        return "unsupported", said
    if isinstance(error, CannotExecute):
        return "compiled", said
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return "incomplete", f"the disk is full: {said}"
        if isinstance(cause, subprocess.CalledProcessError) and (death_by := _signal_of(cause)):
            command = cause.cmd if isinstance(cause.cmd, str) else str(cause.cmd[0])
            death = f"{command.rpartition('/')[2]} {describe_exit(-death_by)}"
            return "crash", death if cause is error else f"{death}: {said}"
    return "error", describe_exception(error)


def _signal_of(error: subprocess.CalledProcessError) -> int:
    """A shell in between turns a signal into a status of 128 and more."""
    by_shell = error.returncode - 128
    return by_shell if by_shell in _FATAL_SIGNALS else max(-error.returncode, 0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
