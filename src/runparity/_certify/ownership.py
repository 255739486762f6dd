"""Telling the files that `certify` wrote from all others, before it replaces any."""

import re
from collections.abc import Iterator
from pathlib import Path

from runparity._certify import evidence, profile
from runparity._certify.certificate import System
from runparity._certify.documents import MAX_JSON_BYTES, Flaw, parse, sha256
from runparity._certify.folder import is_litter
from runparity._certify.signing import is_envelope, is_statement, listed_digests

# What `write_atomically` leaves when it is killed.
_TORN = re.compile(r"\.[0-9a-f]{32}\.tmp")
_ROW = rf"{evidence.ROWS}/\d{{3,}}-[\w.+-]+"
_FOLDER = re.compile(rf"{evidence.PROFILE}|{evidence.ROWS}|{_ROW}")
_TRIAL = re.compile(rf"{_ROW}/run-\d\.(json|safetensors|log)")
_PROFILE = {f"{evidence.PROFILE}/{name}" for name in profile.FILES}


class Stranger(Exception):
    """The name of something that `certify` did not write, or that was edited since."""


def own_paths(folder: Path) -> list[Path]:
    """All but the litter, each folder after its contents. Raises Stranger."""
    statement = _small_file(folder / evidence.STATEMENT)
    listed = listed_digests(statement) if is_statement(statement) else {}
    is_begun = _is_system(_small_file(folder / evidence.SYSTEM))

    def is_own(path: Path, name: str) -> bool:
        if path.is_symlink() or not is_begun:
            return is_torn(path)
        if not path.is_file():
            return path.is_dir() and bool(_FOLDER.fullmatch(name))
        if name == evidence.STATEMENT:
            return bool(listed)
        if name == evidence.ENVELOPE:
            return is_envelope(_small_file(path))
        if name in evidence.CONCLUSIONS:
            return listed.get(name) == sha256(path.read_bytes())
        return name in (evidence.SYSTEM, *_PROFILE) or bool(_TRIAL.fullmatch(name)) or is_torn(path)

    def walk(parent: Path) -> Iterator[Path]:
        for path in sorted(path for path in parent.glob("*") if not is_litter(path.name)):
            if not is_own(path, name := path.relative_to(folder).as_posix()):
                raise Stranger(name)
            yield from walk(path) if path.is_dir() else ()
            yield path

    return list(walk(folder))


def is_torn(path: Path) -> bool:
    return bool(_TORN.fullmatch(path.name)) and path.is_file()


def _small_file(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_JSON_BYTES else b""


def _is_system(data: bytes) -> bool:
    try:
        parse(System, evidence.SYSTEM, data)
    except Flaw:
        return False
    return True
