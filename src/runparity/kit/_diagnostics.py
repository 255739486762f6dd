"""Reads what a toolchain prints, where its exception does not name the cause."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_STDERR = 2
_STDERR_PATH = f"/proc/self/fd/{_STDERR}"
_MAX_BYTES = 1 << 20

Printed = Callable[[], str]


def watch_stderr() -> AbstractContextManager[Printed]:
    """Yield a function that returns what has gone to stderr since. It still gets there."""
    # Reading the log in place is best: diverted text dies with a process that aborts.
    return _read_in_place() if os.path.isfile(_STDERR_PATH) else _divert()


@contextmanager
def _read_in_place() -> Iterator[Printed]:
    start = os.fstat(_STDERR).st_size

    def printed() -> str:
        with open(_STDERR_PATH, "rb") as log:
            return _read(log.fileno(), start)

    yield printed


@contextmanager
def _divert() -> Iterator[Printed]:
    sys.stderr.flush()
    with tempfile.TemporaryFile() as copy, open(os.dup(_STDERR), "wb") as original:
        os.dup2(copy.fileno(), _STDERR)
        try:
            yield lambda: _read(copy.fileno(), 0)
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), _STDERR)
            copy.seek(0)
            original.writelines(copy)


def _read(descriptor: int, start: int) -> str:
    sys.stderr.flush()
    return os.pread(descriptor, _MAX_BYTES, start).decode(errors="replace")
