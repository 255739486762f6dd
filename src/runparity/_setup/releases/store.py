"""Installed releases in the cache. A folder appears whole, by a rename, or not at all."""

import contextlib
import hashlib
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_version
from packaging.version import Version
from pydantic import BaseModel

from runparity._base.checksums import sha256_of
from runparity._service.overlay import MANIFEST, SUFFIX
from runparity._setup.releases.companions import is_met
from runparity._setup.releases.pip import InstallError, Pip, Wheel
from runparity._workers.cache import cache_root

# How `place_of` names a release. Its lock and its workspaces begin likewise.
_STEM = r".+-\d[\w.+!]*-[0-9a-f]{12}"
_OWN_FOLDER = re.compile(rf"{_STEM}({re.escape(SUFFIX)}|\.\w+\.partial)")


class Manifest(BaseModel):
    """The first wheel is the release. `needs` are met by the wheels, or else by the Python."""

    tag: str
    wheels: list[Wheel]
    needs: list[str]

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.package: wheel.version for wheel in self.wheels}


def releases_folder() -> Path:
    return cache_root() / "releases-1"


def place_of(package: str, version: Version, companions: Sequence[str], pip: Pip) -> Path:
    basis = repr([pip.survey.tag, pip.survey.prefix, pip.path, sorted(companions)])
    key = hashlib.sha256(f"{canonicalize_version(version)}{basis}".encode()).hexdigest()[:12]
    release = ".".join(map(str, (*version.release, 0, 0)[: max(3, len(version.release))]))
    suffix = str(version).removeprefix(version.base_version)
    return releases_folder() / f"{package}-{release}{suffix}-{key}{SUFFIX}"


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None


def is_current(folder: Path, pip: Pip) -> bool:
    """Whether it is whole, the Python still has what it borrows, and no wheel was rebuilt."""
    manifest = read_manifest(folder)
    if manifest is None:
        return False
    versions = pip.survey.versions | manifest.versions
    return (
        len(list(metadata.distributions(path=[str(folder)]))) >= len(manifest.wheels)
        and all(is_met(Requirement(need), versions) for need in manifest.needs)
        and not any(_was_rebuilt(wheel, pip) for wheel in manifest.wheels)
    )


@contextlib.contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """The right to make the folder, and a place beside it that is gone afterwards."""
    try:
        (folder.parent / "locks").mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "locks" / folder.stem), _unwinding_on_sigterm():
            for abandoned in folder.parent.glob(f"{folder.stem}.*.partial"):
                shutil.rmtree(abandoned, ignore_errors=True)
            scratch = tempfile.mkdtemp(".partial", f"{folder.stem}.", folder.parent)
            try:
                yield Path(scratch)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InstallError(
            f"cannot write to {folder.parent}: {error.strerror or error}. "
            "Set RUNPARITY_CACHE_DIR to another folder"
        ) from None


def publish(built: Path, folder: Path) -> None:
    if folder.exists():
        folder.rename(built.with_name("outdated"))
    built.rename(folder)


def installed() -> Iterator[tuple[Path, Manifest, int]]:
    """Each release, with its size in bytes."""
    for folder in sorted(releases_folder().glob(f"*{SUFFIX}")):
        if manifest := read_manifest(folder):
            files = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
            yield folder, manifest, sum(os.lstat(file).st_size for file in files)


def clear() -> None:
    # Manifests go first, so that what an interruption leaves is never taken for a release.
    own = [folder for folder in releases_folder().glob("*") if _OWN_FOLDER.fullmatch(folder.name)]
    for folder in own:
        (folder / MANIFEST).unlink(missing_ok=True)
    for folder in own:
        shutil.rmtree(folder, ignore_errors=True)
    for lock in releases_folder().glob("locks/*"):
        if re.fullmatch(_STEM, lock.name):
            lock.unlink(missing_ok=True)
    for folder in (releases_folder() / "locks", releases_folder()):
        with contextlib.suppress(OSError):  # It holds files of the user's.
            folder.rmdir()


def _was_rebuilt(wheel: Wheel, pip: Pip) -> bool:
    offered = [folder / wheel.file for folder in pip.wheel_folders]
    files = [file for file in offered if file.is_file()]
    if not files and wheel.folder and Path(wheel.folder, wheel.file).is_file():
        files = [Path(wheel.folder, wheel.file)]
    return bool(files and wheel.sha256) and wheel.sha256 not in map(sha256_of, files)


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
