"""Gives xdist's workers whole batches. Imported only under xdist."""

from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from runparity._pytest.batches import assign_batches, split_cell_id
from runparity._pytest.settings import Settings


class BatchScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """Batches go out in order. Other tests in the same session go one by one."""

    collection: list[str] | None

    def __init__(self, config: pytest.Config, log: Any, settings: Settings, remote: bool) -> None:
        super().__init__(config, log)
        self._settings, self._remote = settings, remote
        self._scopes: dict[str, str] = {}

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection = list(next(iter(self.registered_collections.values())))
            self._plan(self.collection)
        for node in self.nodes:
            self._top_up(node, 1)
        for node in self.nodes:
            self._reschedule(node)

    def _plan(self, nodeids: list[str]) -> None:
        runners = [spec.name for spec in self._settings.runners]
        cells = {nodeid: split_cell_id(nodeid.rpartition("::")[2], runners) for nodeid in nodeids}
        rows = {nodeid: cell[0] for nodeid, cell in cells.items() if cell}
        batches = assign_batches(list(rows.values()), self._settings.packing, self.numnodes)
        self._scopes = {nodeid: f"batch {batches[row]}" for nodeid, row in rows.items()}
        for nodeid in nodeids:
            self.workqueue.setdefault(self._split_scope(nodeid), {})[nodeid] = False

    def _split_scope(self, nodeid: str) -> str:
        return self._scopes.get(nodeid, nodeid)

    def _reschedule(self, node: Any) -> None:
        # A worker runs an item only once it knows the next, or has been told to shut down.
        self._top_up(node, 2)
        # An idle host stays, to take over from one that dies. A local worker is simply restarted.
        is_done = not self.workqueue and node in self.registered_collections
        if is_done and not (self._remote or node.shutting_down):
            node.shutdown()

    def _top_up(self, node: Any, items: int) -> None:
        is_ready = node in self.registered_collections and not node.shutting_down
        while is_ready and self.workqueue and self._pending_of(self.assigned_work[node]) < items:
            self._assign_work_unit(node)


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
