"""The tree of workers. Each level imports once what the levels below it share.

root, for one Python environment
`- torch
   `- a runtime, if several runners share it
      `- a runner with its runtime, if it preloads
         |- the worker that executes
         `- the runner with its compiler
            `- the worker that compiles
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runparity._base.errors import UsageError
from runparity._service.family import CAN_FORK
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.process import STARTUP_SECONDS, Worker
from runparity._workers.specs import Description, RunnerSpec

_Request = tuple[str, dict[str, Any]]


_WARM: list[_Request] = [("warm", {})]


class Pool:
    def __init__(self, *, is_lasting: bool = False) -> None:
        """One that `is_lasting` serves several children. Its owner starts what they share."""
        self.is_lasting = is_lasting
        self._roots: dict[tuple[str | None, tuple[str, ...]], Worker] = {}
        self._parents: dict[tuple[int, str], Worker] = {}
        self._abandoned: list[Worker] = []
        self._descriptions: dict[str, Description] = {}
        # In a forked child: the workers that stay its parent's.
        self._borrowed: list[Worker] = []

    def describe(self, spec: RunnerSpec) -> Description:
        """Ask a runner about itself, in a process of its own."""
        key = spec.model_dump_json(exclude={"name", "selector"})
        if key not in self._descriptions:
            self._descriptions[key] = self.describe_afresh(spec)
        return self._descriptions[key]

    def describe_afresh(self, spec: RunnerSpec) -> Description:
        attempt = Attempt(STARTUP_SECONDS)
        artifact = spec.artifact and spec.artifact.model_dump()
        try:
            # Reading a file often needs torch, and running it always does.
            root = self._root(spec)
            parent = self._parent(root, _WARM, attempt) if artifact and CAN_FORK else root
            with _new(parent, [_opening(spec)], attempt) as worker:
                described = worker.ask(attempt, "describe", artifact=artifact).message
                worker.retire()
        except Failure as failure:
            if spec.artifact and failure.status == "invalid":
                raise UsageError(f"{spec.artifact.path}: {failure}") from None
            if spec.artifact and failure.status == "crash":
                raise UsageError(
                    f"{spec.artifact.path}: it is cut short or damaged, and reading it crashed. "
                    "Copy or build it again."
                ) from None
            raise UsageError(f"runner {spec.selector}: {failure}") from None
        return Description.model_validate(described)

    def start(
        self, spec: RunnerSpec, preloads: bool, attempt: Attempt, *, compiles: bool = True
    ) -> Worker:
        """A fresh worker with the runner open. Starting is not on the cell's clock."""
        startup = Attempt(STARTUP_SECONDS, attempt.stop_at)
        # Without forks, a worker that only executes is replaced faster if it spares the exporter.
        levels: list[list[_Request]] = [_WARM if CAN_FORK or compiles else []]
        levels += [*(self._shared_runtime(spec) if preloads else []), _runtime(spec)]
        levels += [[("preload", {})]] if compiles else []
        shared = (len(levels) if preloads else 1) if CAN_FORK else 0
        with attempt.off_the_clock():
            try:
                parent = self._root(spec)
                for steps in levels[:shared]:
                    parent = self._parent(parent, steps, startup)
                own = [step for steps in levels[shared:] for step in steps]
                with _new(parent, own, startup) as worker:
                    return worker
            except Failure as failure:
                attempt.log.write(str(startup.log))
                raise Failure("incomplete", f"the runner did not start: {failure}") from None

    def warm_up(self, spec: RunnerSpec) -> None:
        """Have the runner's Python import torch, without waiting for that."""
        if CAN_FORK:
            self._begin(self._root(spec), _WARM)

    def warm_runtime(self, spec: RunnerSpec) -> None:
        """Have the runner import its runtime. This waits only for torch."""
        described = self.describe(spec)
        if CAN_FORK and described.preloads and not described.unavailable:
            levels = self._shared_runtime(spec) or [_runtime(spec)]
            self._begin(self._begin(self._root(spec), _WARM), levels[0])

    def make_ready(self, spec: RunnerSpec) -> None:
        """Start all that the runner's workers branch from, and wait until it is idle."""
        described = self.describe(spec)
        if CAN_FORK and not described.unavailable:
            attempt = Attempt(STARTUP_SECONDS)
            with contextlib.suppress(Failure):  # The runner's first cell will meet it, and say so.
                self.start(spec, described.preloads, attempt, compiles=not spec.artifact).kill()

    def forget_files(self) -> None:
        """They may have been built again."""
        self._descriptions = {k: d for k, d in self._descriptions.items() if not d.artifact}

    def borrow(self) -> None:
        """In a child that has just been forked: `close` is to spare the workers so far."""
        self._borrowed = [*self._parents.values(), *self._roots.values()]

    def abandon(self) -> None:
        """Leave the workers to a child that has just been forked."""
        for worker in [*self._parents.values(), *self._roots.values()]:
            worker.abandon()
        self._abandoned += self._roots.values()
        self._parents.clear()
        self._roots.clear()

    def make_folder(self) -> Path:
        return self._root(None).make_folder()

    def close(self) -> None:
        for worker in [*reversed(self._parents.values()), *self._roots.values()]:
            if worker not in self._borrowed:
                worker.kill()
        while self._abandoned:
            self._abandoned.pop().wait()
        self._parents.clear()
        self._roots.clear()

    def _root(self, spec: RunnerSpec | None) -> Worker:
        key = (spec.python, tuple(spec.path)) if spec else (None, ())
        if key not in self._roots or not self._roots[key].alive:
            self._roots[key] = Worker.launch(*key)
        return self._roots[key]

    def _shared_runtime(self, spec: RunnerSpec) -> list[list[_Request]]:
        """One level, or none."""
        target = self.describe(spec).shared_runtime
        is_shared = CAN_FORK and target.rpartition(":")[0] == spec.target.rpartition(":")[0]
        return [[("preload_shared_runtime", {"target": target})]] if is_shared else []

    def _begin(self, above: Worker, steps: list[_Request]) -> Worker:
        if (key := (above.pid, repr(steps))) not in self._parents:
            self._parents[key] = above.branch()
            for do, arguments in steps:
                self._parents[key].begin(do, **arguments)
        return self._parents[key]

    def _parent(self, above: Worker, steps: list[_Request], attempt: Attempt) -> Worker:
        key = (above.pid, repr(steps))
        if key not in self._parents or not self._parents[key].alive:
            with _new(above, steps, attempt) as worker:
                self._parents[key] = worker
        return self._parents[key]


def _opening(spec: RunnerSpec) -> _Request:
    return "open", {"target": spec.target, "options": spec.options, "device": spec.device}


def _runtime(spec: RunnerSpec) -> list[_Request]:
    return [_opening(spec), ("preload_runtime", {})]


@contextlib.contextmanager
def _new(parent: Worker, steps: list[_Request], attempt: Attempt) -> Iterator[Worker]:
    worker = parent.branch()
    try:
        for do, arguments in steps:
            worker.ask(attempt, do, **arguments)
        yield worker
    except Failure:
        worker.retire()
        raise
    except BaseException:
        worker.kill()
        raise
