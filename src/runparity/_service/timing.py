"""Times an instance where it runs, so that no transfer between processes is counted."""

import resource
import sys
import time
from collections.abc import Callable, Sequence

from torch import Tensor

# Enough for a steady median of a fast model, and little beside a slow one's verdict.
_MOST_CALLS = 30
_ENOUGH_SECONDS = 1.0


def warm_seconds(call: Callable[..., object], inputs: Sequence[Tensor]) -> list[float]:
    """Of each call after the first."""

    def timed() -> float:
        # A program may write to its inputs.
        copies = [tensor.clone() for tensor in inputs]
        started = time.perf_counter()
        call(*copies)
        return time.perf_counter() - started

    timed()
    seconds: list[float] = []
    while len(seconds) < _MOST_CALLS and sum(seconds) < _ENOUGH_SECONDS:
        seconds.append(timed())
    return seconds


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
