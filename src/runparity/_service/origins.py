"""The version of what an import would really find, which metadata alone does not tell."""

import csv
import functools
import json
from collections import Counter
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

UNKNOWN = "unknown"


def versions(packages: Iterable[str]) -> dict[str, str]:
    """A package whose modules come from elsewhere, as from a source tree, is `unknown`."""
    found: dict[str, str] = {}
    seen = set()
    for name in packages:
        copies = list(metadata.distributions(name=name))
        if copies and (known_as := copies[0].name) not in seen:
            seen.add(known_as)
            found[name] = next((copy.version for copy in copies if _is_imported(copy)), UNKNOWN)
    return found


def is_same_torch(version: str) -> bool:
    """Whether this process's torch is that release. Its builds read each other's programs."""
    return torch_version().partition("+")[0] == version.partition("+")[0]


@functools.cache
def torch_version() -> str:
    return versions(["torch"]).get("torch", UNKNOWN)


def is_editable(distribution: metadata.Distribution) -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable"))


def _is_imported(distribution: metadata.Distribution) -> bool:
    file = None if is_editable(distribution) else _main_file(distribution)
    if file is None:
        return True
    parts = file.removesuffix(".py").removesuffix("/__init__").split("/")
    # Only namespaces are imported on the way, and they run no code.
    for depth in range(1, len(parts) + 1):
        try:
            spec = find_spec(".".join(parts[:depth]))
        except (ImportError, ValueError):
            return True
        if spec is None:
            return True
        if spec.origin:
            root = Path(str(distribution.locate_file(parts[0]))).resolve()
            origin = Path(spec.origin).resolve()
            return origin.is_relative_to(root) or origin.parent == root.parent
    return True


def _main_file(distribution: metadata.Distribution) -> str | None:
    """The __init__.py of its largest outermost package, or else a lone module."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    files = {row[0] for row in rows if row and row[0].endswith(".py") and row[0][0] != "."}
    sizes: Counter[str] = Counter()
    for file in sorted(files):
        parts = file.split("/")
        inits = ("/".join([*parts[:depth], "__init__.py"]) for depth in range(1, len(parts)))
        sizes[next((init for init in inits if init in files), file)] += 1
    return sizes.most_common(1)[0][0] if sizes else None
