"""Tries in a throwaway process what could kill pytest's own."""

import faulthandler
import os
import signal
import warnings
from collections.abc import Callable, Iterable

import torch

from runparity._base.errors import UsageError
from runparity._worker.failures import describe_exit
from runparity._worker.family import CAN_FORK

_DIVIDED_IN_HARDWARE = (torch.int32, torch.int64)


def may_trap(values: Iterable[object]) -> bool:
    """The lowest integer divided by -1 is a SIGFPE in PyTorch itself."""
    return CAN_FORK and any(
        isinstance(value, torch.Tensor)
        and value.dtype in _DIVIDED_IN_HARDWARE
        and bool((value == torch.iinfo(value.dtype).min).any())
        for value in values
    )


def require_survival(work: Callable[[], object]) -> None:
    """Exceptions are left for the real call to report."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        try:
            faulthandler.disable()
            work()
        finally:
            os._exit(0)
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        raise
    if status:
        raise UsageError(f"PyTorch itself {describe_exit(status)}. Leave those inputs out.")
