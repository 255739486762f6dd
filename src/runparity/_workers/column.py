"""One runner at work: compiles programs and executes artifacts, each in its own worker.

A kernel that writes out of bounds then cannot spoil a later compile, and a crash at run time
does not cost the compiler its warm state.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import platform
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from runparity._api.cases import Previous, with_previous
from runparity._api.records import Environment
from runparity._api.runner import Pass
from runparity._api.vocabulary import STATUSES, Stage
from runparity._base.emulation import host_emulator
from runparity._base.host import host_hardware
from runparity._workers.attempt import Attempt, Death, Failure
from runparity._workers.cache import Cache
from runparity._workers.device_watch import DeviceWatch
from runparity._workers.code_digest import harness_digest
from runparity._workers.pool import Pool
from runparity._workers.process import STARTUP_SECONDS, Worker
from runparity._engine.refusals import Refusals
from runparity._workers.slot import Slot
from runparity._workers.specs import RunnerSpec
from runparity._runs.secrets import Secrets, slow_digest

if TYPE_CHECKING:
    import torch

    from runparity._cases.flatten import Call
    from runparity._engine.settings import EngineSettings
    from runparity._judge.overwrites import Overwrite
    from runparity._engine.compile_input import Parcel

_LIMITS = {"cell_timeout", "memory_limit", "vectors", "repeat", "layers"}


@dataclass
class Build:
    """A folder that a runner can load."""

    folder: Path
    recipe: str
    cached: bool
    parcel: Parcel
    # That in which a user's own file takes the inputs.
    order: Sequence[int] = ()
    # Of a sweep: how many elements the program takes at a time.
    width: int = 0


@dataclass
class Response:
    """One vector's outputs by call, up to the failure if there was one."""

    outputs: list[list[torch.Tensor]] = field(default_factory=list)
    failure: Failure | None = None
    overwrites: list[Overwrite] = field(default_factory=list)


class Column:
    def __init__(
        self, spec: RunnerSpec, pool: Pool, cache: Cache | None, settings: EngineSettings
    ) -> None:
        self.spec = spec
        self._moves_artifacts = settings.moves_artifacts
        self.description = described = pool.describe(spec)
        is_remote = spec.device is not None or described.isolated or described.is_lost
        self._device = DeviceWatch(spec, pool) if is_remote else None
        stamps = described.artifact.files if described.artifact else []
        options, device = slow_digest(spec.options), slow_digest(spec.device)
        self.environment = Environment(
            runner=spec.name,
            selector=spec.selector,
            options_digest=options,
            version=described.version,
            versions=described.versions,
            declarations=described.declarations,
            details=described.details,
            host=platform.node(),
            hardware=described.hardware
            or ({"device": "not reached"} if is_remote else host_hardware()),
            policy=settings.rules_label or settings.policy.label,
            adapter=spec.adapter,
            fingerprint=described.identity
            and _digest(described.identity, options, device, *map(str, stamps))[:16],
            artifact=stamps,
            harness=harness_digest(),
            limits=settings.model_dump(include=_LIMITS),
        )
        if not (is_remote or described.hardware) and (emulator := host_emulator()):
            _label_emulated(self.environment, emulator)
        self.environment_id = "e" + _digest(self.environment.model_dump())[:8]
        self.secrets = Secrets(self.environment, spec.options, spec.device)
        self.refusals = Refusals()
        self._pool = pool
        self._memory_limit = settings.memory_limit or psutil.virtual_memory().total // 2
        self._pattern: int | None = None
        self._kept: dict[tuple[Parcel, str], Build | Failure] | None = None
        self._cache = cache if described.fingerprint else None
        self._identity = _digest(
            [spec.target.rpartition(":")[2], options],
            described.model_dump(exclude={"summary", "name"}),
            {key: host_hardware()[key] for key in ("cpu", "features", "platform")},
        )
        self._compiler = Slot(self._start)
        self._executor = Slot(self._start_executor)

    @contextlib.contextmanager
    def compiled(
        self, parcel: Parcel, attempt: Attempt, recipes: Sequence[str] = ()
    ) -> Iterator[Build]:
        """Yield the artifact of the first recipe that compiles, or raise the worst Failure."""
        if self._device:
            self._device.check()
        recipes = recipes or self.description.recipes or [""]
        refusals: list[Failure] = []
        for recipe in recipes:
            folder = self._pool.make_folder()
            try:
                try:
                    artifact = self._build_once(parcel, recipe, folder, attempt)
                except Failure as failure:
                    failure.stage, failure.recipe = failure.stage or "compile", recipe
                    if failure.status not in ("unsupported", "error"):
                        attempt.notes += map(_refusal_note, refusals)
                        raise
                    refusals.append(failure)
                    continue
                attempt.notes += map(_refusal_note, refusals)
                if self._moves_artifacts:
                    artifact.folder = folder = folder.rename(f"{folder}-moved")
                yield artifact
                return
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        # Among equals the last, which got furthest.
        worst = min(reversed(refusals), key=lambda refusal: STATUSES.index(refusal.status))
        attempt.notes += [_refusal_note(other) for other in refusals if other is not worst]
        raise worst

    def execute(
        self, artifact: Build, vectors: Sequence[Sequence[Call]], attempt: Attempt
    ) -> list[Response]:
        """Run each vector's calls on a fresh instance. A crash costs only its own vector."""
        responses = self._executor.confirming(
            attempt, lambda: [self._execute(artifact, calls, attempt) for calls in vectors]
        )
        failures = [response.failure for response in responses if response.failure]
        # A dead connection or a device's sticky error must not become the next cell's.
        spoiling = ("incomplete",) if self.description.isolated else ("incomplete", "error")
        if any(failure.status in spoiling for failure in failures):
            self._executor.empty()
        late = [failure for failure in failures if failure.status == "timeout"]
        if late and self._device and (silence := self._device.silence()):
            for failure in late:
                failure.status, failure.message = "incomplete", silence
        return responses

    def passes(self, parcel: Parcel, attempt: Attempt, recipe: str = "") -> list[Pass]:
        """Each once, in the order of the first changes that they made. Raises Failure."""
        if not self.description.tells_passes:
            return []
        folder = self._pool.make_folder()
        recipe = recipe or next(iter(self.description.recipes), "")
        try:
            worker = self._hand_over(parcel, attempt)
            reply = worker.ask(attempt, "passes", folder=str(folder), recipe=recipe)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        found: dict[str, Pass] = {}
        for each in map(Pass._make, reply.message["passes"]):
            if each.name not in found or each.changed > found[each.name].changed:
                found.pop(each.name, None)
                found[each.name] = each
        return list(found.values())

    @contextlib.contextmanager
    def compiling_once(self) -> Iterator[None]:
        """Within this, a program's first artifact or failure stands for its later ones."""
        self._kept = {}
        try:
            yield
        finally:
            for kept in self._kept.values():
                if isinstance(kept, Build):
                    shutil.rmtree(kept.folder, ignore_errors=True)
            self._kept = None

    @contextlib.contextmanager
    def scrambled(self, pattern: int) -> Iterator[None]:
        """Within this, programs execute in fresh workers whose spare memory holds that byte."""
        self._executor.empty()
        self._pattern = pattern
        try:
            yield
        finally:
            self._pattern = None
            self._executor.empty()

    def distrust_executor(self) -> None:
        """Wrong values may come of a stray write, which must not reach the next cell."""
        if self.description.preloads and not self.description.isolated:
            self._executor.empty()

    def close(self) -> None:
        self._executor.empty()
        self._compiler.empty()

    def _start(self, attempt: Attempt, compiles: bool = True) -> Worker:
        worker = self._pool.start(self.spec, self.description.preloads, attempt, compiles=compiles)
        worker.memory_limit = self._memory_limit
        return worker

    def _start_executor(self, attempt: Attempt) -> Worker:
        worker = self._start(attempt, not self.description.preloads_runtime)
        if self._device:
            self._device.connect(worker, attempt)
        if self._pattern is not None:
            with attempt.off_the_clock():
                worker.ask(
                    Attempt(STARTUP_SECONDS, attempt.stop_at), "scramble", pattern=self._pattern
                )
        return worker

    def _build_once(self, parcel: Parcel, recipe: str, folder: Path, attempt: Attempt) -> Build:
        if self._kept is None:
            return self._build(parcel, recipe, folder, attempt)
        if (parcel, recipe) not in self._kept:
            original = self._pool.make_folder()
            try:
                self._kept[parcel, recipe] = self._build(parcel, recipe, original, attempt)
            except Failure as failure:
                self._kept[parcel, recipe] = failure
                shutil.rmtree(original, ignore_errors=True)
        kept = self._kept[parcel, recipe]
        if isinstance(kept, Failure):
            raise kept
        shutil.copytree(kept.folder, folder, symlinks=True, dirs_exist_ok=True)
        return replace(kept, folder=folder)

    def _build(self, parcel: Parcel, recipe: str, folder: Path, attempt: Attempt) -> Build:
        cache = self._cache if parcel.digest else None
        key = _digest(self._identity, parcel.digest, recipe)
        if cache and (entry := cache.fetch(key, folder)):
            attempt.log.write(entry["log"])
            attempt.note(*entry["notes"])
            if entry["failure"]:
                raise CachedRefusal(**entry["failure"])
            return Build(folder, recipe, cached=True, parcel=parcel)
        logged, failure = len(str(attempt.log)), None
        try:
            self._compiler.confirming(
                attempt, lambda: self._compile(parcel, recipe, folder, attempt)
            )
        except Failure as error:
            failure = error
        if cache and (failure is None or failure.lasting):
            entry = {"log": str(attempt.log)[logged:], "failure": failure and asdict(failure)}
            cache.store(key, {**entry, "notes": attempt.notes}, None if failure else folder)
        if failure is None:
            return Build(folder, recipe, cached=False, parcel=parcel)
        if failure.status == "incomplete":
            self._compiler.empty()
        raise failure

    def _compile(self, parcel: Parcel, recipe: str, folder: Path, attempt: Attempt) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        worker = self._hand_over(parcel, attempt)
        if found := self.description.artifact:
            own = found.model_dump(include={"files", "method"})
            worker.ask(attempt, "adopt", folder=str(folder), **own)
        else:
            worker.ask(
                attempt, "compile", folder=str(folder), recipe=recipe, without=parcel.without
            )

    def _hand_over(self, parcel: Parcel, attempt: Attempt) -> Worker:
        """Return the worker that compiles, with the program. No runner's code runs meanwhile."""
        own = Attempt(STARTUP_SECONDS, attempt.stop_at)
        with attempt.off_the_clock():
            is_exportable = parcel.source and not self.description.artifact
            if is_exportable and (worker := self._export_there(parcel, attempt, own)):
                return worker
            path = str(parcel.saved(self._pool))
            _register(parcel, self._compiler, attempt)
            worker = self._compiler.worker(attempt)
            try:
                worker.ask(own, "read", path=path, mended=not parcel.is_reloaded)
            except Failure as failure:
                attempt.log.write(str(own.log))
                raise Failure("incomplete", failure.message) from None
        return worker

    def _export_there(self, parcel: Parcel, attempt: Attempt, own: Attempt) -> Worker | None:
        """None if the worker cannot build the case, as when its Python lacks a package."""
        has_other_torch = self.description.has_other_torch
        tensors = parcel.tensors(self._pool) if has_other_torch else None
        worker = self._compiler.worker(attempt)
        if parcel.registration:
            # Another case may give the same names to other operators.
            self._compiler.spend()
        try:
            worker.ask(own, "export", source=parcel.source, tensors=tensors)
        except Failure as failure:
            attempt.log.write(str(own.log))
            if has_other_torch:
                raise Failure("incomplete", failure.message) from None
            self._compiler.empty()
            reason = failure.message.partition("\n")[0][:300]
            attempt.note(
                f"the runner got a saved and reloaded export, since in its worker {reason}"
            )
            return None
        if has_other_torch:
            attempt.note(f"exported again under torch {self.description.versions['torch']}")
        return worker

    def _load(self, worker: Worker, artifact: Build, attempt: Attempt) -> None:
        """Few runtimes call back into PyTorch, so operators are registered only after a failure."""

        def load() -> None:
            folder, seconds = str(artifact.folder), attempt.seconds_left()
            worker.ask(attempt, "load", folder=folder, recipe=artifact.recipe, seconds=seconds)

        try:
            load()
        except Failure as failure:
            needs = artifact.compile_input.registration
            if not (needs and failure.status in ("error", "unsupported")):
                raise
            if not worker.ask(attempt, "lacks", operators=needs["operators"]).message["lacks"]:
                raise
            attempt.log.write("\n[runparity] Loading again, with the case's operators.\n")
            _register(artifact.compile_input, self._executor, attempt)
            load()

    def _execute(self, artifact: Build, calls: Sequence[Call], attempt: Attempt) -> Response:
        response = Response()
        stage: Stage = "load"
        try:
            attempt.check_clock()
        except Failure as failure:
            return Response(failure=Failure(failure.status, f"not run: {failure}", "run"))
        try:
            worker = self._executor.worker(attempt)
            self._load(worker, artifact, attempt)
            stage = "run"
            try:
                _make_calls(worker, calls, artifact, response, attempt)
            finally:
                if worker.alive:
                    worker.ask(attempt, "unload")
        except Failure as failure:
            if isinstance(failure, Death) and self._executor.served_others(attempt):
                raise
            failure.stage = stage
            response.failure = failure
        return response


class CachedRefusal(Failure):
    """A compile-time failure that was read from the cache."""


def _label_emulated(environment: Environment, emulator: str) -> None:
    """A runner that executes on the host does not know what the host is."""
    environment.hardware = {**environment.hardware, "emulator": emulator}
    if (declared := environment.declarations).execution == "native":
        environment.declarations = declared.model_copy(update={"execution": "emulated"})


def _register(parcel: Parcel, slot: Slot, attempt: Attempt) -> None:
    """This runs the case's code and none of the runner's, so a failure is no verdict."""
    if not parcel.registration:
        return
    worker, own = slot.worker(attempt), Attempt(STARTUP_SECONDS, attempt.stop_at)
    try:
        with attempt.off_the_clock():
            reply = worker.ask(own, "register", **parcel.registration)
    except Failure as failure:
        slot.empty()
        attempt.log.write(str(own.log))
        raise Failure("incomplete", failure.message) from None
    if reply.message["ran_case"]:
        # Another case may give the same names to other operators.
        slot.spend()


def _make_calls(
    worker: Worker,
    calls: Sequence[Call],
    artifact: Build,
    response: Response,
    attempt: Attempt,
) -> None:
    from runparity._base.tensors import decode, encode, raw_bytes
    from runparity._cases.flatten import like_example
    from runparity._judge.overwrites import Overwrite

    outputs = response.outputs
    for step, call in enumerate(calls):
        try:
            given = with_previous(call, outputs[-1] if outputs else [])
        except IndexError:
            return  # The judge will report the missing output.
        inputs = [
            like_example(tensor, example) if isinstance(value, Previous) else tensor
            for tensor, value, example in zip(given, call, calls[0], strict=True)
        ]
        layouts, blobs = encode(inputs)
        order, width = list(artifact.order), artifact.width
        reply = worker.ask(attempt, "call", blobs, layouts=layouts, order=order, width=width)
        count, changed = len(reply.message["layouts"]), reply.message["changed"]
        outputs.append(decode(reply.message["layouts"], reply.blobs[:count]))
        left = decode([layouts[index] for index in changed], reply.blobs[count:])
        for index, after in zip(changed, left, strict=True):
            # A stray write can hit the copy that the worker compares with, and spare the input.
            if raw_bytes(after) != blobs[index]:
                response.overwrites.append(Overwrite(step, index, inputs[index], after))


def _refusal_note(failure: Failure) -> str:
    reason = failure.message.partition("\n")[0][:300]
    return f"recipe {failure.recipe} ended as {failure.status}: {reason}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
