"""Keeps the faults of a device out of a runtime's verdicts."""

import time

from runparity._base.errors import UsageError
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.pool import Pool
from runparity._workers.process import STARTUP_SECONDS, Worker
from runparity._workers.specs import RunnerSpec

# Each try may wait for a network's timeout, so a device that stays away is left alone for a while.
_TRIES = 2
_REST_SECONDS = 60


class DeviceWatch:
    def __init__(self, spec: RunnerSpec, pool: Pool) -> None:
        self._spec, self._pool = spec, pool
        self._described = pool.describe(spec)
        self._failures = 0
        self._retry_at = 0.0
        self._loss = ""

    def check(self) -> None:
        """Raise while the device is left alone."""
        if self._failures >= _TRIES and time.monotonic() < self._retry_at:
            raise Failure("incomplete", self._loss)

    def connect(self, worker: Worker, attempt: Attempt) -> None:
        """Have a new worker reach the device, which must be the one in the hardware record."""
        self.check()
        described = self._described
        recorded = {
            "execution": described.declarations.execution,
            "device": str((described.hardware or {}).get("device")),
        }
        try:
            with attempt.off_the_clock():
                found = worker.ask(Attempt(STARTUP_SECONDS, attempt.stop_at), "connect").message
            if any(found[key] != value for key, value in recorded.items()):
                was, now = recorded["device"], found["device"]
                raise Failure("incomplete", f"the device was {was}, and is now {now}.")
        except Failure as failure:
            worker.retire()
            self._failures += 1
            self._retry_at, self._loss = time.monotonic() + _REST_SECONDS, failure.message
            raise Failure("incomplete", failure.message) from None
        self._failures = 0

    def silence(self) -> str | None:
        """Why the device does not answer, if so. To the clock, that looks like a hang."""
        try:
            return self._pool.describe_afresh(self._spec).unavailable
        except UsageError as error:
            return str(error)
