"""One runner at work: it compiles programs and executes artifacts, each in its own worker.

A kernel that writes out of bounds then cannot spoil a later compile, and a crash at run time
does not cost the compiler its warm state.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import psutil

from runparity._api.records import Environment
from runparity._base.host import host_hardware
from runparity._runs.secrets import Secrets
from runparity._workers.attempt import Attempt
from runparity._workers.cache import Cache
from runparity._workers.compile_input import CompileInput
from runparity._workers.compiler import Build, Compiler
from runparity._workers.device_watch import DeviceWatch
from runparity._workers.environments import digest_of_json, environment_of, is_remote
from runparity._workers.executor import Executor
from runparity._workers.pool import Pool
from runparity._workers.process import Worker
from runparity._workers.settings import WorkerSettings
from runparity._workers.specs import RunnerSpec
from runparity._workers.transcript import Execution, Tape, Transcript


class Column:
    def __init__(
        self, spec: RunnerSpec, pool: Pool, cache: Cache | None, settings: WorkerSettings
    ) -> None:
        self.spec, self._pool, self._settings = spec, pool, settings
        self.description = described = pool.describe(spec)
        self.environment: Environment = environment_of(spec, described, settings)
        self.environment_id = "e" + digest_of_json(self.environment.model_dump())[:8]
        self.secrets = Secrets(self.environment, spec.options, spec.device)
        self.is_remote = is_remote(spec, described)
        self._device = DeviceWatch(spec, pool) if self.is_remote else None
        self._tape = Tape()
        self.identity = digest_of_json(
            [spec.target.rpartition(":")[2], self.environment.options_digest],
            described.model_dump(exclude={"summary", "name"}),
            {key: host_hardware()[key] for key in ("cpu", "features", "platform")},
        )
        own_cache = cache if described.fingerprint else None
        start = functools.partial(self._start, compiles=not described.artifact)
        self.compiler = Compiler(start, pool, described, own_cache, self.identity, self._tape)
        start = functools.partial(self._start, compiles=not described.preloads_runtime)
        self.executor = Executor(start, described, self._device, self._tape)

    @contextlib.contextmanager
    def compiled(
        self, program: CompileInput, attempt: Attempt, recipes: Sequence[str] = ()
    ) -> Iterator[Build]:
        """Yield an artifact that can be executed, or raise Failure."""
        if self._device:
            self._device.check()
        with self.compiler.compiled(program, attempt, recipes) as build:
            if self._settings.moves_artifacts:
                # Into a new folder inside the old one, which the compiler removes.
                moved = build.folder.rename(f"{build.folder}-moved")
                build.folder.mkdir()
                build.folder = moved.rename(build.folder / "moved")
            yield build

    @contextlib.contextmanager
    def transcribing(self) -> Iterator[Transcript]:
        self._tape.transcript = transcript = Transcript()
        try:
            yield transcript
        finally:
            self._tape.transcript = None

    def repeats(self, execution: Execution, attempt: Attempt) -> bool:
        """Execute the artifact again, and say whether it answers just as it did then."""
        with self.compiler.recalled(execution) as build:
            return build is not None and self.executor.repeats(execution, build, attempt)

    def close(self) -> None:
        self.executor.close()
        self.compiler.close()

    def _start(self, attempt: Attempt, compiles: bool = True) -> Worker:
        worker = self._pool.start(self.spec, self.description.preloads, attempt, compiles=compiles)
        worker.memory_limit = self._settings.memory_limit or psutil.virtual_memory().total // 2
        return worker
