"""Compiles programs in one runner's worker, or takes their artifacts from the cache."""

from __future__ import annotations

import contextlib
import functools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NoReturn

from runparity._api.runner import Pass
from runparity._api.vocabulary import STATUSES
from runparity._base.tensors import digest_of
from runparity._base.text import first_line
from runparity._service.family import CAN_FORK
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.cache import Cache
from runparity._workers.compile_input import CompileInput
from runparity._workers.pool import Pool
from runparity._workers.process import Worker
from runparity._workers.slot import MAX_GROWTH_BYTES, Slot
from runparity._workers.specs import Description
from runparity._workers.transcript import Execution, Tape

# PyTorch keeps the source of every graph, and a fork replaces a worker in a fifth of a second.
_FORKED_GROWTH_BYTES = 24 * 2**20


@dataclass
class Build:
    """A folder that a runner can load."""

    folder: Path
    recipe: str
    cached: bool
    program: CompileInput
    # What the toolchain took, also if that was in an earlier run. None for a user's own file.
    seconds: float | None
    # If the inputs may have any length: how many of their elements the program takes at a time.
    width: int = 0
    # Under which the cache has it, if it does.
    key: str = ""

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


class CachedRefusal(Failure):
    """A compile-time failure that was read from the cache."""


class Compiler:
    """`identity` covers all that shapes an artifact, apart from the program and the recipe."""

    def __init__(
        self,
        start: Callable[[Attempt], Worker],
        pool: Pool,
        description: Description,
        cache: Cache | None,
        identity: str,
        tape: Tape,
    ) -> None:
        growth = _FORKED_GROWTH_BYTES if CAN_FORK and description.preloads else MAX_GROWTH_BYTES
        self._slot, self._pool, self._description = Slot(start, growth), pool, description
        self._cache, self._identity, self._tape = cache, identity, tape
        self._kept: dict[tuple[CompileInput, str], Build | Failure] | None = None

    @contextlib.contextmanager
    def compiled(
        self, program: CompileInput, attempt: Attempt, recipes: Sequence[str] = ()
    ) -> Iterator[Build]:
        """Yield the artifact of the first recipe that compiles, or raise the worst Failure."""
        refusals: list[Failure] = []
        for recipe in recipes or self._description.recipes or [""]:
            folder = self._pool.make_folder()
            try:
                try:
                    build = self._build_once(program, recipe, folder, attempt)
                except Failure as failure:
                    failure.stage, failure.recipe = failure.stage or "compile", recipe
                    if failure.status not in ("unsupported", "error"):
                        attempt.note(*map(_refusal_note, refusals))
                        raise
                    refusals.append(failure)
                    continue
                attempt.note(*map(_refusal_note, refusals))
                yield build
                return
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        # Among equals the last, which got furthest.
        worst = min(reversed(refusals), key=lambda refusal: STATUSES.index(refusal.status))
        attempt.note(*(_refusal_note(other) for other in refusals if other is not worst))
        raise worst

    @contextlib.contextmanager
    def recalled(self, execution: Execution) -> Iterator[Build | None]:
        """The artifact of an earlier execution, unless the cache has dropped it."""
        folder, program = self._pool.make_folder(), CompileInput(_never, None)
        program.registration = execution.registration
        try:
            is_there = self._cache and self._cache.fetch(execution.key, folder)
            build = Build(folder, execution.recipe, True, program, None, execution.width)
            yield build if is_there else None
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def passes(self, program: CompileInput, attempt: Attempt, recipe: str = "") -> list[Pass]:
        """Each once, in the order of the first changes that they made. Raises Failure."""
        if not self._description.tells_passes:
            return []
        folder = self._pool.make_folder()
        recipe = recipe or next(iter(self._description.recipes), "")
        try:
            worker = self._hand_over(program, attempt)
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

    def close(self) -> None:
        self._slot.empty()

    def _build_once(
        self, program: CompileInput, recipe: str, folder: Path, attempt: Attempt
    ) -> Build:
        if self._kept is None:
            return self._build(program, recipe, folder, attempt)
        if (program, recipe) not in self._kept:
            original = self._pool.make_folder()
            try:
                self._kept[program, recipe] = self._build(program, recipe, original, attempt)
            except Failure as failure:
                self._kept[program, recipe] = failure
                shutil.rmtree(original, ignore_errors=True)
        kept = self._kept[program, recipe]
        if isinstance(kept, Failure):
            raise kept
        shutil.copytree(kept.folder, folder, symlinks=True, dirs_exist_ok=True)
        return replace(kept, folder=folder)

    def _build(self, program: CompileInput, recipe: str, folder: Path, attempt: Attempt) -> Build:
        cache = self._cache if program.digest else None
        key = digest_of([self._identity, program.digest, recipe])
        if cache and (entry := cache.fetch(key, folder)):
            attempt.log.write(entry["log"])
            attempt.note(*entry["notes"])
            if entry["failure"]:
                raise CachedRefusal(**entry["failure"])
            return Build(folder, recipe, True, program, entry["seconds"], key=key)
        logged, failure, seconds = len(str(attempt.log)), None, None
        try:
            work = functools.partial(self._compile, program, recipe, folder, attempt)
            seconds = self._slot.confirming(attempt, work)
        except Failure as error:
            failure = error
        # At once: it may now be idle for long, beside other runners' workers.
        self._slot.empty_if_grown()
        if cache and (failure is None or failure.lasting):
            entry = {
                "log": str(attempt.log)[logged:],
                "seconds": seconds,
                "notes": attempt.notes,
                "failure": failure and asdict(failure),
            }
            cache.store(key, entry, None if failure else folder)
        else:
            self._tape.spoil()
        if failure is None:
            return Build(folder, recipe, False, program, seconds, key=key if cache else "")
        if failure.status == "incomplete":
            self._slot.empty()
        raise failure

    def _compile(
        self, program: CompileInput, recipe: str, folder: Path, attempt: Attempt
    ) -> float | None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        worker, without = self._hand_over(program, attempt), list(program.without)
        if found := self._description.artifact:
            own = found.model_dump(include={"files", "marks", "method"})
            worker.ask(attempt, "adopt", folder=str(folder), without=without, **own)
            return None
        started = time.monotonic()
        worker.ask(attempt, "compile", folder=str(folder), recipe=recipe, without=without)
        return time.monotonic() - started

    def _hand_over(self, program: CompileInput, attempt: Attempt) -> Worker:
        """Return the worker, with the program ready in it."""
        is_exportable = program.source and not self._description.artifact
        if not (is_exportable and self._export_there(program, attempt)):
            with attempt.off_the_clock():
                path = str(program.saved(self._pool))
            self._slot.register(program.registration, attempt)
            self._slot.prepare(attempt, "read", path=path, mended=not program.is_reloaded)
        if self._description.needs_module:
            with attempt.off_the_clock():
                path = str(program.saved_module(self._pool))
            self._slot.prepare(attempt, "read_module", path=path)
        return self._slot.worker(attempt)

    def _export_there(self, program: CompileInput, attempt: Attempt) -> bool:
        """False if the worker cannot make the program, as when its Python lacks a package."""
        has_other_torch = self._description.has_other_torch
        with attempt.off_the_clock():
            tensors = program.tensors(self._pool) if has_other_torch else None
        self._slot.worker(attempt)
        try:
            self._slot.prepare(attempt, "export", source=program.source, tensors=tensors)
        except Failure as failure:
            if has_other_torch:
                raise
            reason = first_line(failure.message)
            attempt.note(
                f"the runner got a saved and reloaded export, since in its worker {reason}"
            )
            return False
        # Only a program with operators of its own has no digest.
        if program.digest is None:
            self._slot.spend()
        if has_other_torch:
            attempt.note(f"exported again under torch {self._description.versions['torch']}")
        return True


def _never() -> NoReturn:
    raise AssertionError("an artifact from the cache needs no program")


def _refusal_note(failure: Failure) -> str:
    return f"recipe {failure.recipe} ended as {failure.status}: {first_line(failure.message)}"
