"""Folders that hold another release of a toolchain, ahead of a Python's own packages."""

import importlib
import json
import os
import platform
import site
import sys
import sysconfig
from pathlib import Path

SUFFIX = ".release"
MANIFEST = "runparity-release.json"


def interpreter_tag() -> str:
    """Wheels that were installed for one tag need not work under another."""
    return f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"


def overlays() -> list[Path]:
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [Path(entry) for entry in entries if entry.endswith(SUFFIX)]


def packages() -> list[str]:
    folders = (folder.glob("*.dist-info") for folder in overlays())
    return sorted({i.name.partition("-")[0].replace("_", "-") for f in folders for i in f})


def missing() -> str | None:
    """Python ignores a folder that is not there, and would import the wrong release."""
    for folder in overlays():
        try:
            if json.loads((folder / MANIFEST).read_text())["tag"] == interpreter_tag():
                continue
        except (OSError, ValueError, KeyError):
            pass
        return (
            f"{folder.name.rpartition('-')[0]} is not installed for {platform.node()}: releases "
            "are installed only on the host that starts the run. Start a run on that host and "
            "merge it, or configure a runner with its own `python` there."
        )
    return None


def activate() -> None:
    """Do what a real environment does beyond the import path: scripts and .pth files."""
    for folder in reversed(overlays()):
        os.environ["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        site.addsitedir(str(folder))


def is_too_late(folders: list[str]) -> bool:
    """Whether this process has imported something that the folders would replace."""
    entries = (entry for folder in folders for entry in Path(folder).glob("*"))
    return any(entry.name.partition(".")[0] in sys.modules for entry in entries)


def put_ahead(folders: list[str]) -> None:
    sys.path[:0] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.getenv("PYTHONPATH")]))
    importlib.invalidate_caches()
