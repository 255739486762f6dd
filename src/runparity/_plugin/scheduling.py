"""Gives xdist's workers whole batches. Imported only under xdist."""

from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from runparity._plugin.batches import assign_batches, split_cell_id
from runparity._plugin.settings import Settings


class BatchScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """Other tests in the same session are handed out one by one."""

    def __init__(self, config: pytest.Config, log: Any, settings: Settings) -> None:
        super().__init__(config, log)
        self._settings = settings
        self._scopes: dict[str, str] | None = None

    def _split_scope(self, nodeid: str) -> str:
        if self._scopes is None:
            runners = [spec.name for spec in self._settings.runners]
            cells = {n: split_cell_id(n.rpartition("::")[2], runners) for n in self.collection}
            rows = {node: cell[0] for node, cell in cells.items() if cell}
            batches = assign_batches(list(rows.values()), self._settings.packing, self.numnodes)
            self._scopes = {node: f"batch {batches[row]}" for node, row in rows.items()}
        return self._scopes.get(nodeid, nodeid)


def survive_lost_hosts(session: Any, report: Callable[[str], None]) -> None:
    """xdist replaces a dead gateway, and ends the run if the host no longer answers."""
    replace = session._clone_node

    def try_to_replace(node: Any) -> Any:
        try:
            return replace(node)
        except Exception as error:
            report(f"gateway {node.gateway.id} could not be restarted: {error}")
            return None

    session._clone_node = try_to_replace
