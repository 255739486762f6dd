"""Reading a bundle's folder: plain files only, each once, and no more than a stated size."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from runparity._base.sizes import format_size
from runparity._certify.documents import Flaw
from runparity._certify.evidence import Files
from runparity._runs.ownership import RECORD

MAX_BUNDLE_BYTES = 2**30
MAX_ENTRIES = 25_000
LOCK = ".runparity-certify.lock"

_MAX_DEPTH = 3
# What file managers leave in a folder that they have shown.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def read_bundle(folder: Path, limit: float = MAX_BUNDLE_BYTES) -> Files:
    """Everything is measured before anything is read. Raises Flaw."""
    try:
        sizes, total = {}, 0
        for count, (name, status) in enumerate(_entries(folder, ""), 1):
            if count > MAX_ENTRIES:
                raise Flaw(f"it has over {MAX_ENTRIES:,} files, which no bundle needs.")
            if stat.S_ISREG(status.st_mode):
                sizes[name] = status.st_size
                total += status.st_size
            if total > limit:
                raise Flaw(f"it is over {format_size(int(limit))}. To read it, raise --max-size.")
        return {name: _read(folder / name, size) for name, size in sizes.items()}
    except OSError as error:
        raise Flaw(f"cannot read {error.filename}: {error.strerror}.") from None


def is_litter(name: str) -> bool:
    return name in (*_LITTER, LOCK, RECORD) or name.startswith("._")


def _entries(folder: Path, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                if name.count("/") >= _MAX_DEPTH:
                    raise Flaw(f"{name} lies deeper than any folder of a bundle.")
                yield name, status
                yield from _entries(Path(entry), f"{name}/")
            elif not stat.S_ISREG(status.st_mode):
                raise Flaw(f"{name} is a link or a special file. A bundle holds plain files only.")
            elif not is_litter(entry.name):
                yield name, status


def _read(path: Path, size: int) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(size)
