"""The identity of an adapter and its toolchain, for the cache and for resuming a run."""

import csv
import hashlib
import inspect
import itertools
import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from runparity._api.runner import Runner
from runparity._base.checksums import sha256_of
from runparity._service import overlay
from runparity._service.origins import is_editable, versions

_CORE = Path(__file__).resolve().parents[1]
# An installer writes RECORD last, but file systems round times.
_INSTALL_SECONDS = 2
# Some wheels ship these by mistake. Python itself has a `test`, and so have many projects.
_STRAY_FOLDERS = {"test", "tests", "docs", "examples", "benchmarks", "scripts"}
# Not parsed with `packaging`, which a runner's own Python need not have.
_REQUIREMENT = re.compile(r"(?!.*\bextra\s*==)[\w.-]+")


class Fingerprint(NamedTuple):
    """`for_cache` is None unless the runner opts in, and nothing of it could change unseen."""

    identity: str
    for_cache: str | None


def fingerprint(runner: Runner, modules: Iterable[ModuleType] = ()) -> Fingerprint:
    """`modules` are those that making the runner imported."""
    cls, stated = type(runner), runner.cache_key()
    names = list(dict.fromkeys([*runner.packages, *overlay.packages()]))
    contents = [installed_contents(name) for name in names]
    required, has_editable = _required_versions(runner.packages)
    # Without a list of packages, the toolchain may be any of them.
    everything = [] if runner.packages else _installed_releases()
    sources = {file.resolve() for file in (*_adapter_sources(cls), *_helpers(cls, modules))}
    identity = _digest(
        [cls.__name__, dict(runner.describe()), stated, sorted(map(sha256_of, sources))],
        [contents, versions(names), required, everything],
    )
    opts_in = "cache_key" in vars(cls) and stated is not None
    if not opts_in or has_editable or None in contents:
        return Fingerprint(identity, None)
    return Fingerprint(identity, _digest(identity, list(map(sha256_of, _compile_side()))))


def _compile_side() -> list[Path]:
    """Our code that builds a pack or hands a program to the adapter, found by its names."""
    packages = ("runparity._service", "runparity._cases", "runparity.kit")
    folders = [Path(inspect.getfile(import_module(name))).parent for name in packages]
    return [Path(inspect.getfile(Runner)), *(f for d in folders for f in sorted(d.glob("*.py")))]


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


def _required_versions(packages: Iterable[str]) -> tuple[dict[str, str], bool]:
    """Of all that the packages depend on, and whether any of it is an editable install."""
    found, waiting, has_editable = {"runparity": ""}, list(packages), False
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name in found:
            continue
        found[name] = "missing"
        for distribution in itertools.islice(metadata.distributions(name=name), 1):
            has_editable = has_editable or is_editable(distribution)
            facts = distribution.metadata
            found[name] = facts["Version"]
            matches = map(_REQUIREMENT.match, facts.get_all("Requires-Dist") or [])
            waiting += [match[0] for match in matches if match]
    return found, has_editable


def _installed_releases() -> list[str]:
    return sorted({info.name for entry in sys.path for info in Path(entry).glob("*.dist-info")})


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


def _helpers(cls: type, modules: Iterable[ModuleType]) -> Iterator[Path]:
    """The files of the modules that no version stands for, and of the adapter's own package."""
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    installed = [folder.resolve() for folder in (*map(Path, libraries), *overlay.overlays())]
    for module in modules:
        # Not getattr, which a lazy module answers by importing.
        facts = getattr(module, "__dict__", {})
        name, file = facts.get("__name__", ""), facts.get("__file__")
        if not file or not os.path.isfile(file) or name.startswith("runparity._"):
            continue
        is_kin = name.partition(".")[0] == cls.__module__.partition(".")[0]
        if is_kin or not any(map(Path(file).resolve().is_relative_to, installed)):
            yield Path(file)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()
