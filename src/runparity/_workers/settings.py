"""The limits under which workers run."""

from typing import Any

from pydantic import BaseModel

from runparity._workers.cache import DEFAULT_SIZE

DEFAULT_CELL_TIMEOUT = 300.0


class WorkerSettings(BaseModel):
    """`cache_size` 0 means no cache."""

    cell_timeout: float = DEFAULT_CELL_TIMEOUT
    memory_limit: int | None = None
    cache_size: int = DEFAULT_SIZE
    # As the cache and other machines do. On when checking an adapter.
    moves_artifacts: bool = False

    @property
    def limits(self) -> dict[str, Any]:
        """What an environment records of these."""
        return {"cell_timeout": self.cell_timeout, "memory_limit": self.memory_limit}

    @property
    def policy_label(self) -> str:
        return ""
