"""The record of the files that runparity wrote. It removes or replaces no others.

Each folder has its own, with a digest for each file, so a folder may be moved or copied.
"""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from runparity._base.checksums import sha256_of
from runparity._base.errors import UsageError
from runparity._base.files import encoded, is_plain_file, write_atomically
from runparity._runs.folders import remove_if_empty
from runparity._runs.unrecorded import derive_record, has_own_heading

RECORD = ".runparity-files"


def write(file: Path, content: str | bytes) -> None:
    """The entry comes first and the earlier ones stay, so a kill leaves no file unaccounted for."""
    data, folder = encoded(content), file.parent
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / RECORD).exists():
        write_atomically(folder / RECORD, "".join(_line(*entry) for entry in derive_record(folder)))
    with (folder / RECORD).open("ab") as record:
        record.write(encoded(_line(file.name, hashlib.sha256(data).hexdigest())))
    write_atomically(file, data)


def own(paths: Iterable[Path]) -> list[Path]:
    """Those that runparity wrote, in their order."""
    record_of = functools.cache(_read)

    def is_own(file: Path) -> bool:
        digests = record_of(file.parent).get(file.name)
        return bool(digests and sha256_of(file) in digests) or has_own_heading(file)

    return [path for path in paths if is_plain_file(path) and is_own(path)]


def require_room(*files: Path, folders: Iterable[Path] = ()) -> None:
    """Call before any work, with all that it will write."""
    usable = {*own(files), *filter(os.path.isdir, folders := list(folders))}
    for path in (*folders, *files):
        if path not in usable and os.path.lexists(path):
            raise UsageError(f"{path} is not runparity's. Move it, or give another --out.")


def remove(paths: Iterable[Path]) -> set[Path]:
    """Remove those that runparity wrote, and a record with its last file. Return the folders."""
    for file in (files := own(paths)):
        file.unlink()
    for folder in (folders := {file.parent for file in files}):
        if not any((folder / name).exists() for name in _read(folder)):
            (folder / RECORD).unlink(missing_ok=True)
    return folders


def clear(paths: Iterable[Path]) -> None:
    """Also remove each folder that this leaves empty."""
    for folder in remove(paths):
        remove_if_empty(folder)


def _line(name: str, digest: str) -> str:
    """It begins with the line break, since a full disk may have cut the last one short."""
    return f"\n{digest}  {name}"


def _read(folder: Path) -> dict[str, set[str]]:
    record: dict[str, set[str]] = {}
    if is_plain_file(folder / RECORD):
        lines = (folder / RECORD).read_text("utf-8", "replace").splitlines()
        entries = [(name, digest) for digest, _, name in (line.partition("  ") for line in lines)]
    else:
        entries = derive_record(folder)
    for name, digest in entries:
        if name:
            record.setdefault(name, set()).add(digest)
    return record
