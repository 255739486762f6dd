"""What one cell's work carries along: its deadline, its log and its notes."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from runparity._api.records import Stage, Status

NO_VECTOR = "the case has no vector of class"

_LOG_HEAD_BYTES = 64 * 2**10
_LOG_TAIL_BYTES = 192 * 2**10


@dataclass(eq=False)
class Failure(Exception):
    """Why a cell or a vector has no outputs to judge. A `lasting` one may be cached."""

    status: Status
    message: str
    stage: Stage | None = None
    lasting: bool = False
    recipe: str = ""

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
        self.restart_clock()

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + self.seconds

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - started

    def seconds_left(self) -> float:
        return min(self._deadline, self.stop_at) - time.monotonic()

    def check_clock(self) -> None:
        now = time.monotonic()
        if now >= self.stop_at:
            raise Failure("incomplete", "the run's time budget ran out.")
        if now >= self._deadline:
            raise Failure(
                "timeout",
                f"stopped at the deadline of {self.seconds:g} s. If it is only slow, "
                "raise --cell-timeout.",
            )
