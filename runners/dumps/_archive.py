"""A .pt2 archive. Only the JSON of its graphs is read, so nothing is unpickled."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from runparity import UsageError

from . import _aten
from ._dialect import MAX_GRAPH_BYTES, Dialect, Inventory

_GRAPH_FILE = re.compile(r"(^|/)models/[^/]+\.json$")


class ExportArchive(Dialect):
    title = "a .pt2"
    prefers_exported = True

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if text or path.is_dir():
            return None
        counts: Counter[str] = Counter()

        def count(record: dict[str, Any]) -> None:
            if isinstance(record.get("target"), str) and "inputs" in record:
                counts[_aten.target_name(record["target"])] += 1

        try:
            graphs = _graphs(path)
            for graph in graphs:
                json.loads(graph, object_hook=count)
        except UsageError:
            raise
        except Exception:
            graphs = []
        if graphs:
            return _aten.inventory("aten", counts, [_aten.DELEGATE])
        if path.suffix.lower() == ".pt2":
            raise UsageError(
                f"{path} is cut off, damaged or no exported program. Expected a whole .pt2 file, "
                "as torch.export.save writes it. If torch 2.7 or earlier saved it, save it again."
            )
        return None

    def spell(self, name: str, is_exported: bool) -> str | None:
        return _aten.spell(name, is_exported)


def _graphs(path: Path) -> list[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _GRAPH_FILE.search(member.filename)]
        if sum(member.file_size for member in members) > MAX_GRAPH_BYTES:
            raise UsageError(
                f"the graph in {path} is over the limit of {MAX_GRAPH_BYTES // 2**20} MiB. "
                "Export fewer layers."
            )
        return [archive.read(member) for member in members]
