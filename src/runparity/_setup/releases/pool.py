"""Workers for many releases that import torch only once."""

from runparity._service.family import CAN_FORK
from runparity._workers.attempt import Attempt
from runparity._workers.pool import Pool
from runparity._workers.process import STARTUP_SECONDS, Worker
from runparity._workers.specs import RunnerSpec


class SharingPool(Pool):
    """A release that replaces nothing of what torch imports branches off after that import."""

    def _root(self, spec: RunnerSpec | None) -> Worker:
        if spec is None or not spec.path or not CAN_FORK:
            return super()._root(spec)
        attempt = Attempt(STARTUP_SECONDS)
        plain = super()._root(spec.model_copy(update={"path": []}))
        warm = self._parent(plain, [("warm", {})], attempt)
        if warm.ask(attempt, "can_overlay", folders=spec.path).message["can"]:
            return self._parent(warm, [("overlay", {"folders": spec.path})], attempt)
        return super()._root(spec)
