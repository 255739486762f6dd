"""The identity of an adapter and its toolchain, for the cache."""

import csv
import hashlib
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from runparity._runner import Runner
from runparity._worker import overlay
from runparity._worker.origins import is_editable

_CORE = Path(__file__).resolve().parents[1]
# An installer writes RECORD last, but file systems round times.
_INSTALL_SECONDS = 2
# Some wheels ship these by mistake. Python itself has a `test`, and so have many projects.
_STRAY_FOLDERS = {"test", "tests", "docs", "examples", "benchmarks", "scripts"}
# The code of ours that hands a program to the adapter, or builds a pack.
_COMPILE_SIDE = ("_runner.py", "_worker/*.py", "_engine/export.py", "_engine/merging.py")
# Not parsed with `packaging`, which a runner's own Python need not have.
_REQUIREMENT = re.compile(r"(?!.*\bextra\s*==)[\w.-]+")


def fingerprint(runner: Runner) -> str | None:
    """None for a source build, which could change unseen."""
    digest = hashlib.sha256()
    if not runner.packages:
        installed = (Path(entry).glob("*.dist-info/RECORD") for entry in sys.path)
        records = sorted(record for records in installed for record in records)
        digest.update(repr([(str(r), r.stat().st_mtime_ns) for r in records]).encode())
    for name in dict.fromkeys([*runner.packages, *overlay.packages()]):
        contents = installed_contents(name)
        if contents is None:
            return None
        digest.update(contents.encode())
    required = _required_versions(runner.packages)
    if required is None:
        return None
    digest.update(repr(sorted(required.items())).encode())
    core = (file for pattern in _COMPILE_SIDE for file in sorted(_CORE.glob(pattern)))
    for source in (*core, *_adapter_sources(type(runner))):
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    return digest.hexdigest()


def needs_watching(runner: Runner) -> bool:
    """Whether the fingerprint may miss something: the toolchain, or a lone file's helpers."""
    file = getattr(sys.modules.get(type(runner).__module__), "__file__", None)
    return not (runner.packages and file and Path(file).with_name("__init__.py").exists())


def installed_contents(name: str) -> str | None:
    """The wheel's own file digests, and the marks of files that were replaced since."""
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    rows = list(csv.reader((distribution.read_text("RECORD") or "").splitlines()))
    record = next((row[0] for row in rows if row and row[0].endswith(".dist-info/RECORD")), None)
    if record is None or is_editable(distribution):
        return None
    root = str(distribution.locate_file(""))
    files = sorted(row[:2] for row in rows if _is_content(row))
    if _is_shadowed({path.partition("/")[0] for path, _ in files} - _STRAY_FOLDERS, root):
        return None
    installed = os.stat(os.path.join(root, record)).st_mtime + _INSTALL_SECONDS
    for entry in files:
        try:
            stat = os.stat(os.path.join(root, entry[0]))
        except OSError:
            entry.append("missing")
            continue
        entry.append(str(stat.st_size))
        if stat.st_mtime > installed:
            entry.append(str(stat.st_mtime_ns))
    return json.dumps([distribution.version, files])


def _required_versions(packages: Iterable[str]) -> dict[str, str] | None:
    """Of all that the packages depend on, or a refusal would outlive the fix of a dependency."""
    found, waiting = {"runparity": ""}, list(packages)
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name in found:
            continue
        found[name] = "missing"
        for distribution in itertools.islice(metadata.distributions(name=name), 1):
            if is_editable(distribution):
                return None
            facts = distribution.metadata
            found[name] = facts["Version"]
            matches = map(_REQUIREMENT.match, facts.get_all("Requires-Dist") or [])
            waiting += [match[0] for match in matches if match]
    return found


def _is_content(row: list[str]) -> bool:
    """Scripts and metadata differ between two installs of one wheel."""
    return len(row) > 1 and bool(row[1]) and row[0][:2] != ".." and ".dist-info/" not in row[0]


def _is_shadowed(top_levels: set[str], root: str) -> bool:
    for entry in sys.path:
        if os.path.realpath(entry) == os.path.realpath(root):
            return False
        if entry.endswith(overlay.SUFFIX):
            continue  # It may share a namespace, and is in the fingerprint itself.
        # A script may be named after a package, and its folder may be on the path.
        paths = (Path(entry, name) for name in top_levels)
        if any(os.path.isdir(path) or (path.suffix and os.path.exists(path)) for path in paths):
            return True
    return False


def _adapter_sources(cls: type) -> Iterator[Path]:
    for base in cls.__mro__:
        file = getattr(sys.modules.get(base.__module__), "__file__", None)
        if base is Runner or not file:
            continue
        folder = Path(file).resolve().parent
        is_package = (folder / "__init__.py").exists()
        yield from sorted(folder.rglob("*.py")) if is_package else [Path(file)]
        for parent in folder.parents:
            if not is_package or parent == _CORE or not (parent / "__init__.py").exists():
                break
            yield from sorted(parent.glob("*.py"))
