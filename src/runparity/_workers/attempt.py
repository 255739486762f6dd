"""What one cell's work carries along: its deadline, its log and its notes."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runparity._api.vocabulary import Stage, Status

NO_VECTOR = "the case has no vector of class"

BUDGET_SPENT = "the run's time budget ran out"
_LOG_HEAD_BYTES = 64 * 2**10
_LOG_TAIL_BYTES = 192 * 2**10


def over_memory_cap(limit: int) -> str:
    cure = "If it needs more, raise --memory-limit."
    return f"stopped at the memory cap of {limit / 2**30:.3g} GiB. {cure}"


@dataclass(eq=False)
class Failure(Exception):
    """Why a cell or a vector has no outputs to judge. A `lasting` one may be cached."""

    status: Status
    message: str
    stage: Stage | None = None
    lasting: bool = False
    recipe: str = ""
    # The nodes of the exported graph that the toolchain blames.
    nodes: Sequence[str] = ()
    # For the log.
    details: str = ""

    def __str__(self) -> str:
        return self.message


class Death(Failure):
    """The worker is gone, for a reason that earlier cells may have caused."""


class Log:
    """Keeps the start and the end of a flood."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = 0

    def write(self, data: bytes | str) -> None:
        self._data += data.encode(errors="replace") if isinstance(data, str) else data
        if (excess := len(self._data) - _LOG_HEAD_BYTES - _LOG_TAIL_BYTES) > 0:
            del self._data[_LOG_HEAD_BYTES : _LOG_HEAD_BYTES + excess]
            self._dropped += excess

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        kept = self._data[:_LOG_HEAD_BYTES] + gap + self._data[_LOG_HEAD_BYTES:]
        return kept.decode(errors="replace")


class Attempt:
    """`stop_at` is the end of the whole run's time budget, on the monotonic clock."""

    def __init__(self, seconds: float, stop_at: float = math.inf) -> None:
        self.log = Log()
        self.notes: list[str] = []
        self.unconfirmed_death = False
        self.seconds = seconds
        self.stop_at = stop_at
        self._stopped_at: float | None = None
        self.restart_clock()

    def note(self, *notes: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + self.seconds

    def off_the_clock(self) -> contextlib.AbstractContextManager[None]:
        return self._clock(runs=False)

    def on_the_clock(self) -> contextlib.AbstractContextManager[None]:
        return self._clock(runs=True)

    @contextlib.contextmanager
    def _clock(self, runs: bool) -> Iterator[None]:
        ran = self._stopped_at is None
        self._set_clock(runs)
        try:
            yield
        finally:
            self._set_clock(ran)

    def _set_clock(self, runs: bool) -> None:
        now = time.monotonic()
        if self._stopped_at is not None:
            self._deadline += now - self._stopped_at
        self._stopped_at = None if runs else now

    def seconds_left(self) -> float:
        return min(self._deadline, self.stop_at) - time.monotonic()

    def check_clock(self) -> None:
        now = time.monotonic()
        if now >= self.stop_at:
            raise Failure("incomplete", f"{BUDGET_SPENT}.")
        if now >= self._deadline:
            raise Failure(
                "timeout",
                f"stopped at the deadline of {self.seconds:g} s. If it is only slow, "
                "raise --cell-timeout.",
            )
