"""Artifacts and refusals by content. An entry is one zip file, replaced whole or not at all."""

import contextlib
import json
import os
import re
import stat
import time
import uuid
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

DEFAULT_SIZE = 5 * 2**30
_FOLDER = "artifacts-1"
_RECORD = "entry.json"
_FILES = "files"
_OWN_NAME = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}")
_ABANDONED_SECONDS = 24 * 3600
_PRUNE_EVERY = 0.05


def cache_root() -> Path:
    chosen = os.environ.get("RUNPARITY_CACHE_DIR")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_cache_path("runparity")
    )


class Stored(NamedTuple):
    used: float
    size: int
    path: Path


class Cache:
    """The cache only ever saves time: whatever goes wrong in it is a miss."""

    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self.folder = cache_root() / _FOLDER
        self.size = size
        self._written = 0

    def fetch(self, key: str, folder: Path | None = None) -> dict[str, Any] | None:
        """Unpack the entry's files into the empty folder, if given, and return its record."""
        path = self._path(key)
        try:
            with zipfile.ZipFile(path) as archive:
                record: dict[str, Any] = json.loads(archive.read(_RECORD))
                if record["key"] != key or record["files"] != archive.namelist()[:-1]:
                    return None
                if folder:
                    for member in archive.infolist()[:-1]:
                        _extract(archive, member, folder)
        except Exception:  # Zip's checksums and parser fail in many ways on a damaged file.
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return record

    def store(self, key: str, record: dict[str, Any], folder: Path | None = None) -> None:
        path = self._path(key)
        temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
        files = sorted(folder.rglob("*")) if folder else []
        with contextlib.suppress(OSError):
            try:
                if sum(file.stat().st_size for file in files) > self.size:
                    return
                path.parent.mkdir(parents=True, exist_ok=True)
                with zipfile.ZipFile(temporary, "w", strict_timestamps=False) as archive:
                    for file in files:
                        archive.write(file, f"{_FILES}/{file.relative_to(folder or '')}")
                    listed = {"key": key, "files": archive.namelist()}
                    archive.writestr(_RECORD, json.dumps({**record, **listed}))
                self._written += temporary.stat().st_size
                os.replace(temporary, path)
            finally:
                temporary.unlink(missing_ok=True)
        if self._written > self.size * _PRUNE_EVERY:
            self.prune()

    def entries(self, pattern: str = "*.zip") -> list[Stored]:
        """Least recently used first."""
        found = []
        for path in self.folder.glob(f"*/{pattern}"):
            with contextlib.suppress(OSError):
                status = path.stat()
                if _OWN_NAME.fullmatch(path.stem):
                    found.append(Stored(status.st_mtime, status.st_size, path))
        return sorted(found)

    def prune(self) -> None:
        self._written = 0
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - self.size
        doomed = [e for e in self.entries("*.tmp") if e.used < time.time() - _ABANDONED_SECONDS]
        for entry in entries:
            if excess > 0:
                doomed.append(entry)
                excess -= entry.size
        for entry in doomed:
            with contextlib.suppress(OSError):
                entry.path.unlink()

    def close(self) -> None:
        if self._written:
            self.prune()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.zip"


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    member.filename = member.filename.removeprefix(f"{_FILES}/")
    path = Path(archive.extract(member, folder))
    if (member.external_attr >> 16) & stat.S_IXUSR:
        path.chmod(0o755)
