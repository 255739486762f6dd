"""The files in a folder of samples."""

import os
import re
from pathlib import Path
from typing import NamedTuple, NoReturn

from runparity._base.errors import UsageError

MAX_SAMPLES = 100_000
TOO_MANY = f"--inputs gives over {MAX_SAMPLES:,} samples, which is the limit. Give a part of them."
_HIDDEN = (".", "__MACOSX")


class Listing(NamedTuple):
    """`repeats` lead to a folder that is read under another name, or that holds the whole."""

    files: list[Path]
    hidden: list[Path]
    repeats: list[Path]


def list_folder(folder: Path) -> Listing:
    """With its subfolders, linked ones too. Files are in the order of their numbers: 2, then 10."""
    found = Listing([], [], [])
    seen = set(folder.resolve().parents)
    # Links come last, so that a folder which is also linked keeps its own name.
    waiting, links = [folder], list[Path]()
    while waiting or links:
        parent = (waiting or links).pop(0)
        if parent.resolve() in seen:
            found.repeats.append(parent)
            continue
        seen.add(parent.resolve())
        _, folders, files = next(os.walk(parent, onerror=_refuse))
        found.hidden.extend(parent / n for n in sorted(folders + files) if n.startswith(_HIDDEN))
        found.files.extend(_existing(parent / n) for n in files if not n.startswith(_HIDDEN))
        for child in (parent / name for name in sorted(folders) if not name.startswith(_HIDDEN)):
            (links if child.is_symlink() else waiting).append(child)
        if len(found.files) > MAX_SAMPLES:
            raise UsageError(TOO_MANY)
    found.files.sort(key=lambda f: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)), f))
    return found


def _existing(file: Path) -> Path:
    if file.is_symlink() and not os.path.exists(file):
        raise UsageError(f"{file} links to {file.readlink()}, which is missing. Mend or remove it.")
    return file


def _refuse(error: OSError) -> NoReturn:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}. Check its permissions.")
