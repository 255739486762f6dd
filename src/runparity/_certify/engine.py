"""A profile's rows on the engine of `run`."""

from runparity._certify.profile import FrozenRow, Profile
from runparity._certify.thaw import Thaw
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._engine.outcome import Outcome
from runparity._engine.settings import EngineSettings
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec


class ProfileEngine:
    """Compiles each row alone, and never from the cache."""

    def __init__(
        self, profile: Profile, spec: RunnerSpec, settings: EngineSettings, pool: Pool
    ) -> None:
        label = f"{profile.label} {profile.digest[:12]}"
        fixed = {"cache_size": 0, "repeat": 1, "vectors": [], "rules_label": label}
        self._engine = Engine(settings.model_copy(update=fixed), pool)
        self._spec, self._thaw = spec, Thaw(profile)
        self._current: tuple[FrozenRow, Job] | None = None
        self.environment = self._engine.column(spec).environment

    def run(self, frozen: FrozenRow) -> Outcome:
        """Evaluate a row once. It stays exported until another one's turn."""
        if self._current is None or self._current[0] is not frozen:
            self._engine.release(self._current[1:] if self._current else ())
            self._current = frozen, self._thaw.job(frozen)
        return self._engine.evaluate(self._current[1], self._spec)

    def close(self) -> None:
        self._engine.close()
