"""Executes artifacts in one runner's worker."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from runparity._api.vocabulary import Stage
from runparity._base.tensors import Overwrite, decode, digest_of, encode, raw_bytes
from runparity._workers.attempt import Attempt, Death, Failure
from runparity._workers.compiler import Build
from runparity._workers.device_watch import DeviceWatch
from runparity._workers.process import STARTUP_SECONDS, Worker
from runparity._workers.slot import Slot
from runparity._workers.specs import Description
from runparity._workers.transcript import Execution, Tape

# From the outputs of the calls so far to the inputs of the next, or None after the last.
Feed = Callable[[Sequence[Sequence[Tensor]]], Sequence[Tensor] | None]

# These say more of the machine at that moment than of the artifact.
_BY_CHANCE = {"timeout", "incomplete"}


@dataclass
class Response:
    """One instance's outputs by call, up to the failure if there was one."""

    outputs: list[list[Tensor]] = field(default_factory=list)
    failure: Failure | None = None
    overwrites: list[Overwrite] = field(default_factory=list)
    # Its calls, for a transcript.
    inputs: list[list[Tensor]] = field(default_factory=list)

    @property
    def digest(self) -> str:
        failure = self.failure and (self.failure.status, self.failure.stage, self.failure.message)
        written = (part for each in self.overwrites for part in (each.step, each.input, each.after))
        return digest_of([failure, *(t for call in self.outputs for t in (*call, None)), *written])


class Timing(NamedTuple):
    load_seconds: float
    call_seconds: list[float]
    threads: int
    peak_bytes: int


class Executor:
    def __init__(
        self,
        start: Callable[[Attempt], Worker],
        description: Description,
        device: DeviceWatch | None,
        tape: Tape,
    ) -> None:
        self._tape = tape
        # Whether its worker has made calls again, without a verdict on each.
        self._is_unjudged = False
        self._start, self._description, self._device = start, description, device
        self._slot = Slot(self._start_ready)
        self._pattern: int | None = None
        # The build whose instance may stay loaded, and the worker in which it is.
        self._shared: Build | None = None
        self._holder: Worker | None = None

    def execute(self, build: Build, feeds: Sequence[Feed], attempt: Attempt) -> list[Response]:
        """Run each feed's calls on a fresh instance. A crash costs only its own response."""
        if self._is_unjudged:
            self._is_unjudged = False
            self.distrust()
        responses = self._respond(build, feeds, attempt)
        if (transcript := self._tape.transcript) and transcript.is_whole:
            facts = build.key, build.recipe, build.width, build.program.registration
            vectors, answers = [r.inputs for r in responses], [r.digest for r in responses]
            transcript.add(Execution(*facts, vectors, answers))
            statuses = {response.failure.status for response in responses if response.failure}
            transcript.is_whole &= statuses.isdisjoint(_BY_CHANCE)
        return responses

    def repeats(self, execution: Execution, build: Build, attempt: Attempt) -> bool:
        """Whether the same calls give the same responses, bit for bit."""

        def feed_of(calls: Sequence[Sequence[Tensor]]) -> Feed:
            return lambda outputs: next(iter(calls[len(outputs) :]), None)

        self._is_unjudged = True
        responses = self._respond(build, list(map(feed_of, execution.vectors)), attempt)
        return [response.digest for response in responses] == execution.answers

    def _respond(self, build: Build, feeds: Sequence[Feed], attempt: Attempt) -> list[Response]:
        responses = self._slot.confirming(
            attempt, lambda: [self._execute(build, feed, attempt) for feed in feeds]
        )
        failures = [response.failure for response in responses if response.failure]
        # A dead connection or a device's sticky error must not become the next cell's.
        spoiling = ("incomplete",) if self._description.isolated else ("incomplete", "error")
        if any(failure.status in spoiling for failure in failures):
            self._slot.empty()
        late = [failure for failure in failures if failure.status == "timeout"]
        if late and self._device and (silence := self._device.silence()):
            for failure in late:
                failure.status, failure.message = "incomplete", silence
        return responses

    @contextlib.contextmanager
    def sharing(self, build: Build, attempt: Attempt) -> Iterator[None]:
        """Within this, the build's feeds share an instance for as long as none fails."""
        self._shared = build
        try:
            yield
        finally:
            self._shared = None
            self._unload(attempt)

    def time(self, build: Build, inputs: Sequence[Tensor], attempt: Attempt) -> Timing:
        """In a worker of its own, so that the memory is this artifact's. Raises Failure."""
        with self._fresh() as fresh:
            worker, (layouts, blobs) = fresh._load(build, attempt), encode(inputs)
            reply = worker.ask(attempt, "time_calls", blobs, layouts=layouts)
        return Timing(**reply.message)

    def inside(
        self, request: str, build: Build, tensors: Sequence[Tensor], attempt: Attempt, **given: Any
    ) -> tuple[dict[str, Any], list[Tensor]]:
        """About a user's file. In a worker of its own, as a tap takes memory. Raises Failure."""
        with self._fresh() as fresh:
            worker, (layouts, blobs) = fresh._slot.worker(attempt), encode(tensors)
            given |= {"request": request, "layouts": layouts, "folder": str(build.folder)}
            reply = worker.ask(attempt, "inside", blobs, **given)
        return reply.message, decode(reply.message["layouts"], reply.blobs)

    @contextlib.contextmanager
    def scrambled(self, pattern: int) -> Iterator[None]:
        """Within this, programs execute in fresh workers whose spare memory holds that byte."""
        if self._description.isolated:
            # They do not execute in the worker's memory, and a new worker must connect again.
            yield
            return
        self._slot.empty()
        self._pattern = pattern
        try:
            yield
        finally:
            self._pattern = None
            self._slot.empty()

    def distrust(self) -> None:
        """Wrong values may come of a stray write, which must not reach the next cell."""
        if self._description.preloads and not self._description.isolated:
            self._slot.empty()

    def close(self) -> None:
        self._slot.empty()

    def _fresh(self) -> contextlib.closing[Executor]:
        """What it is asked is in no transcript."""
        self._tape.spoil()
        return contextlib.closing(Executor(self._start, self._description, self._device, Tape()))

    def _start_ready(self, attempt: Attempt) -> Worker:
        worker = self._start(attempt)
        if self._device:
            self._device.connect(worker, attempt)
        if self._pattern is not None:
            with attempt.off_the_clock():
                own = Attempt(STARTUP_SECONDS, attempt.stop_at)
                worker.ask(own, "scramble", pattern=self._pattern)
        return worker

    def _load(self, build: Build, attempt: Attempt) -> Worker:
        """Few runtimes call back into PyTorch, so operators are registered only after a failure."""
        worker, needs = self._slot.worker(attempt), build.program.registration

        def load() -> None:
            folder, seconds = str(build.folder), attempt.seconds_left()
            worker.ask(attempt, "load", folder=folder, recipe=build.recipe, seconds=seconds)

        try:
            load()
        except Failure as failure:
            if not (needs and failure.status in ("error", "unsupported")):
                raise
            if not worker.ask(attempt, "lacks", operators=needs["operators"]).message["lacks"]:
                raise
            attempt.log.write("\n[runparity] Loading again, with the case's operators.\n")
            self._slot.register(needs, attempt)
            load()
        return worker

    def _unload(self, attempt: Attempt) -> None:
        holder, self._holder = self._holder, None
        if holder and holder.alive:
            holder.ask(attempt, "unload")

    def _execute(self, build: Build, feed: Feed, attempt: Attempt) -> Response:
        response = Response()
        stage: Stage = "load"
        try:
            attempt.check_clock()
        except Failure as failure:
            return Response(failure=Failure(failure.status, f"not run: {failure}", "run"))
        try:
            if not (self._holder and self._holder.alive and build is self._shared):
                self._holder = self._load(build, attempt)
            stage, stays = "run", False
            try:
                while (inputs := feed(response.outputs)) is not None:
                    response.inputs += [list(inputs)] if self._tape.transcript else []
                    _call(self._holder, build, inputs, response, attempt)
                stays = build is self._shared
            finally:
                if not stays:
                    self._unload(attempt)
        except Failure as failure:
            if isinstance(failure, Death) and self._slot.served_others(attempt):
                raise
            failure.stage = stage
            response.failure = failure
        return response


def _call(
    worker: Worker, build: Build, inputs: Sequence[Tensor], response: Response, attempt: Attempt
) -> None:
    step, (layouts, blobs) = len(response.outputs), encode(inputs)
    reply = worker.ask(attempt, "call", blobs, layouts=layouts, width=build.width)
    count, changed = len(reply.message["layouts"]), reply.message["changed"]
    response.outputs.append(decode(reply.message["layouts"], reply.blobs[:count]))
    left = decode([layouts[index] for index in changed], reply.blobs[count:])
    for index, after in zip(changed, left, strict=True):
        # A stray write can hit the copy that the worker compares with, and spare the input.
        if raw_bytes(after) != blobs[index]:
            response.overwrites.append(Overwrite(step, index, inputs[index], after))
