"""The engine of `run`, with a profile's references and rules in place of its own."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runparity._certify.emulation import host_emulator
from runparity._certify.evidence import NO_VERDICT
from runparity._certify.profile import FrozenRow, Profile
from runparity._certify.thaw import Thaw
from runparity._engine.attempt import Attempt
from runparity._engine.cells import Outcome
from runparity._engine.column import Artifact, Column
from runparity._engine.engine import DEFAULT_CELL_TIMEOUT, Engine, EngineSettings
from runparity._cases.flatten import FlatVector
from runparity._engine.pool import Pool
from runparity._engine.programs import Program
from runparity._engine.specs import RunnerSpec
from runparity._engine.subject import Outputs, References, Subject
from runparity._judge.policy import Rules
from runparity._api.records import Declarations
from runparity._cases.suites import Row


@dataclass
class Observed:
    """What a trial keeps besides the engine's outcome."""

    artifacts: dict[str, str] = field(default_factory=dict)
    attempt: Attempt | None = None

    @property
    def worker_died(self) -> bool:
        return bool(self.attempt and self.attempt.unconfirmed_death)


class _FrozenSubject(Subject):
    def __init__(self, row: Row, frozen: FrozenRow, thaw: Thaw) -> None:
        self._frozen = {vector.name: thaw.expected(vector) for vector in frozen.vectors}
        super().__init__(row, DEFAULT_CELL_TIMEOUT)

    def expected(self, vector: FlatVector, declared: Declarations) -> References:
        return self._frozen[vector.name]

    def run_exported(self, vector: FlatVector) -> Outputs:
        """Freezing checked the graph, so this machine's PyTorch has no say in who is to blame."""
        return [[output.eager for output in call] for call in self._frozen[vector.name]]


class ProfileEngine(Engine):
    """Compiles each row alone, and never from the cache."""

    def __init__(
        self, profile: Profile, spec: RunnerSpec, settings: EngineSettings, pool: Pool
    ) -> None:
        fixed = {"cache_size": 0, "repeat": 1, "vectors": []}
        super().__init__(settings.model_copy(update=fixed), pool)
        self.spec, self._thaw, self._observed = spec, Thaw(profile), Observed()
        self._current: tuple[FrozenRow, Row, Subject | None] | None = None
        # By whether the export was strict, since a row may be compiled both ways.
        self._built: dict[bool, dict[str, str]] = {}
        column = self.column(spec)
        column.environment.policy = f"{profile.label} {profile.digest[:12]}"
        self.environment = column.environment
        if column.description.hardware is None and (emulator := host_emulator()):
            _label_emulated(column, emulator)
        self._watch(column)

    def run(self, frozen: FrozenRow) -> tuple[Outcome, Observed]:
        """Evaluate a row once. It stays exported until another one's turn."""
        if self._current is None or self._current[0] is not frozen:
            if self._current and self._current[2]:
                self._current[2].discard()
            self._current = frozen, self._thaw.row(frozen), None
        self._observed = Observed()
        self._built.clear()
        outcome = self.evaluate(self._current[1], self.spec)
        self._observed.artifacts = self._built.get(outcome.cell.strict_export, {})
        if (subject := self._current[2]) and outcome.cell.status not in NO_VERDICT:
            _drop_excused_overwrites(subject, outcome)
        return outcome, self._observed

    def subject(self, row: Row) -> Subject:
        assert self._current is not None
        frozen, _, subject = self._current
        subject = subject or _FrozenSubject(row, frozen, self._thaw)
        self._current = frozen, row, subject
        return subject

    def rules(self, subject: Subject, spec: RunnerSpec) -> Rules:
        assert self._current is not None
        return self._thaw.profile.rules(self._current[0])

    def new_attempt(self) -> Attempt:
        self._observed.attempt = super().new_attempt()
        return self._observed.attempt

    def _watch(self, column: Column) -> None:
        """An artifact exists only while its cell runs."""
        compiled = column.compiled

        @contextlib.contextmanager
        def watched(program: Program, *args: Any, **kwargs: Any) -> Iterator[Artifact]:
            with compiled(program, *args, **kwargs) as artifact:
                self._built[program.is_strict] = _digests(artifact.folder)
                yield artifact

        column.compiled = watched  # type: ignore[method-assign]


def _drop_excused_overwrites(subject: Subject, outcome: Outcome) -> None:
    """PyTorch changes some inputs itself. A verifier runs no program, so it could not tell."""
    for vector, execution in zip(subject.vectors, outcome.executions, strict=False):
        if execution.overwrites:
            excused = subject.inputs_changed_by_pytorch(vector)
            execution.overwrites = [o for o in execution.overwrites if o.input not in excused]


def _label_emulated(column: Column, emulator: str) -> None:
    """A runner that executes on the host does not know what the host is."""
    environment, declared = column.environment, column.description.declarations
    environment.hardware = {**environment.hardware, "emulator": emulator}
    if declared.execution == "native":
        environment.declarations = declared = declared.model_copy(update={"execution": "emulated"})
        column.description = column.description.model_copy(update={"declarations": declared})


def _digests(folder: Path) -> dict[str, str]:
    found = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            found[str(path.relative_to(folder))] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
