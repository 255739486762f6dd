"""A place for one long-lived worker, refilled when it dies or has grown."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from runparity._service.channel import Message
from runparity._workers.attempt import Attempt, Death, Failure
from runparity._workers.process import STARTUP_SECONDS, Worker

# Runtimes and compilers leak a little with each program.
MAX_GROWTH_BYTES = 128 * 2**20

Result = TypeVar("Result")


class Slot:
    def __init__(self, start: Callable[[Attempt], Worker], growth: int = MAX_GROWTH_BYTES) -> None:
        self._start, self._growth = start, growth
        self._worker: Worker | None = None
        self._first_attempt: Attempt | None = None
        self._last_attempt: Attempt | None = None
        self._settled_memory = 0
        self._is_spent = False

    def worker(self, attempt: Attempt) -> Worker:
        if attempt is not self._last_attempt:
            self.empty_if_grown()
            if self._is_spent:
                self.empty()
        if self._worker is None or not self._worker.alive:
            self._worker = self._start(attempt)
            self._first_attempt, self._settled_memory = attempt, 0
            self._is_spent = False
        self._last_attempt = attempt
        return self._worker

    def empty_if_grown(self) -> None:
        """Since the first time that this was asked of its worker."""
        if self._worker is not None:
            self._settled_memory = self._settled_memory or self._worker.memory()
            if self._worker.memory() > self._settled_memory + self._growth:
                self.empty()

    def prepare(self, attempt: Attempt, do: str, **arguments: Any) -> Message:
        """A request that runs none of the runner's code, so that its failure is no verdict."""
        worker, own = self.worker(attempt), Attempt(STARTUP_SECONDS, attempt.stop_at)
        try:
            with attempt.off_the_clock():
                return worker.ask(own, do, **arguments).message
        except Failure as failure:
            self.empty()
            attempt.log.write(str(own.log))
            raise Failure("incomplete", failure.message) from None

    def register(self, operators: Mapping[str, Any] | None, attempt: Attempt) -> None:
        if operators and self.prepare(attempt, "register", **operators)["ran_case"]:
            self.spend()

    def spend(self) -> None:
        """The worker serves no later cell, which may give the same names to other operators."""
        self._is_spent = True

    def served_others(self, attempt: Attempt) -> bool:
        return self._first_attempt is not attempt

    def confirming(self, attempt: Attempt, work: Callable[[], Result]) -> Result:
        """Do the work again in a fresh worker if it kills one that had served other cells."""
        try:
            return work()
        except Death as death:
            if not self.served_others(attempt):
                raise
            attempt.log.write(f"\n[runparity] {death} Confirming in a fresh worker.\n")
            attempt.restart_clock()
            attempt.unconfirmed_death = True
            return work()

    def empty(self) -> None:
        if self._worker is not None:
            self._worker.retire()
            self._worker = None
