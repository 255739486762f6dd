"""Knowing runparity's files where no record names them.

Earlier releases kept none, CI artifacts leave hidden files behind, and a bundle, a profile and a
reduced case travel without one.
"""

import json
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from runparity._base.checksums import sha256_of
from runparity._base.files import is_plain_file, opening_of
from runparity._base.plugins import Group, registered

_RUN = r'\A\{\s*"format":\s*\d+,\s*"started":\s*"[^"]*",\s*"finished":'
# These also tell a journal, which grows, and a report that was edited.
_HEADINGS = {
    "results.json": _RUN,
    "journal.jsonl": _RUN,
    "matrix.html": r"<title>.*( cells? passed|\.) · runparity</title>",
    "matrix.md": r"\A# (Conformance matrix\s+\*\*.* cells? passed\.\*\*|.*\s+<!-- runparity)",
    "matrix.csv": r'\A"id","suite","case","dtype","runner","version","status",',
    "junit.xml": r'\A<\?xml [^>]*>\s*<testsuites name="runparity"',
    "badge.svg": r'\A<svg [^>]* aria-label="runparity: ',
    "history.json": r'\A\{"runs":\[\{"name":"[^"]*","started":"[^"]*","complete":',
    "index.html": r"<title>(History · runparity|runparity nightly)</title>",
    "bisect.txt": r"\A\$ runparity bisect ",
    "check.py": r'\A"""Written by `runparity check`\.',
    "fuzz.py": r'\A"""Written by `runparity fuzz`\.',
    "statement.json": r'"predicateType": "urn:runparity:certificate:1"',
    "statement.dsse.json": r'\A\{\s*"payload": "ewogIl90eXBl',
}
# The user names the files of `reduce` and `repro`.
_REDUCED = r"\A(# Reduced from .*\n# On |# On .*\n(#.*\n){2}# The exit status is 0 once)"
# A formatter may have sorted the keys.
_KEYS = {
    "results.json": {"format", "selection", "environments", "cells"},
    "system.json": {"profile_sha256", "environment", "tools"},
    "profile.json": {"format", "rules", "rows", "digests"},
}
_MAX_JSON_BYTES = 2**30
# Searched for, so that a run which was cut short still lists its files.
_NAMED_BY_RUN = re.compile(
    r'"(?:log|case_file)":\s*"(logs/(?:\d+|[^"/]*-[0-9a-f]{8})\.log|found/[^"/]+/_case\.py)"'
)
_FOUND = ("_case.py", "_case.bin", "bug.py", "bug.bin")
_EVIDENCE = re.compile(
    r"rows/\d{3,}-[\w.+-]+/run-\d\.(json|safetensors|log)"
    r"|profile/(profile\.json|(inputs|references)\.safetensors)"
)


def has_own_heading(file: Path) -> bool:
    if file.suffix == ".bin":  # Raw tensors have none, but the script beside them names them.
        reader = f"DATA = bytearray(pathlib.Path(__file__).with_name({file.name!r}).read_bytes())"
        return reader in opening_of(file.with_suffix(".py"))
    opening, heading = opening_of(file), _HEADINGS.get(file.name)
    if re.search(_REDUCED, opening) or (heading and re.search(heading, opening)):
        return True
    return file.name in _KEYS and _KEYS[file.name] <= _table(file).keys()


def derive_record(folder: Path) -> list[tuple[str, str]]:
    """The name and digest of each file that a run, a bundle or a profile lists in that folder."""
    listed = filter(is_plain_file, [*_listed(folder.absolute()), *_plugins_files(folder)])
    stated = [(str(name), str(digest)) for name, digest in _stated(folder)]
    return [(file.name, sha256_of(file)) for file in listed] + stated


def _listed(folder: Path) -> Iterator[Path]:
    if folder.name == "logs":
        yield from (file for file in _named_by_run(folder.parent) if file.parent == folder)
    if folder.parent.name == "found" and folder / _FOUND[0] in _named_by_run(folder.parents[1]):
        yield from (folder / name for name in _FOUND)
    for bundle in (root for root in folder.parents[:2] if has_own_heading(root / "system.json")):
        files = folder.glob("*")
        yield from (f for f in files if _EVIDENCE.fullmatch(f.relative_to(bundle).as_posix()))


def _named_by_run(folder: Path) -> set[Path]:
    runs = filter(has_own_heading, (folder / "results.json", folder / "journal.jsonl"))
    texts = (file.read_text("utf-8", "replace") for file in runs)
    return {folder / name for text in texts for name in _NAMED_BY_RUN.findall(text)}


def _plugins_files(folder: Path) -> Iterator[Path]:
    """Another package's report is known by its module's SIGNATURE, or else by its company."""
    beside_reports = ["results.json", "journal.jsonl", *registered("reports")]
    companies: dict[Group, list[str]] = {"reports": beside_reports, "history": ["history.json"]}
    for group, company in companies.items():
        for name, plugin in registered(group).items():
            if name in _HEADINGS or not is_plain_file(folder / name):
                continue
            if signature := getattr(import_module(plugin.module), "SIGNATURE", None):
                is_own = bool(re.search(signature, opening_of(folder / name)))
            else:
                is_own = any(has_own_heading(folder / other) for other in company)
            if is_own:
                yield folder / name


def _stated(folder: Path) -> Iterator[tuple[object, object]]:
    """A damaged statement or manifest vouches for nothing further."""
    try:
        if has_own_heading(statement := folder / "statement.json"):
            yield from ((s["name"], s["digest"]["sha256"]) for s in _table(statement)["subject"])
        if has_own_heading(manifest := folder / "profile.json"):
            yield from dict(_table(manifest)["digests"]).items()
    except (KeyError, TypeError, ValueError):
        return


def _table(file: Path) -> dict[str, Any]:
    try:
        is_readable = is_plain_file(file) and file.stat().st_size <= _MAX_JSON_BYTES
        content = json.loads(file.read_bytes()) if is_readable else None
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
