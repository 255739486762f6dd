"""What shapes an artifact from outside a toolchain's packages, for cache keys."""

import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path


def compiler_version(name: str | None) -> str:
    """What a C++ compiler says of itself, or nothing if it is missing."""
    path = name and shutil.which(name)
    if not path:
        return ""
    return subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout


def variables(*prefixes: str) -> dict[str, str]:
    """The environment variables whose names start with one of these."""
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def npm_folder(package: str) -> Path:
    """Return the folder of one of the runner's packages `from_npm`."""
    return Path(str(metadata.distribution(package).locate_file(f"node_modules/{package}")))
