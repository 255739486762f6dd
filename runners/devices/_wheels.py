"""A runtime's own files for another architecture, of the release that is installed here."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path

from runparity import CannotExecute

from ._facts import machine_name

FETCH = "scripts/fetch-device-tools"


def wheel_file(distribution: str, path: str, machine: str) -> Path:
    """Return a file of the distribution's Linux wheel for the machine, or raise CannotExecute."""
    installed = metadata.distribution(distribution)
    if sys.platform == "linux" and machine == machine_name(platform.machine()):
        file = Path(str(installed.locate_file(path)))
    else:
        file = _tools() / machine / f"{distribution}-{installed.version}" / path
    if file.is_file():
        return file
    cure = f"In runparity's checkout, run: {FETCH} {distribution}=={installed.version}"
    if machine != "aarch64":
        cure = f"Put a build of it at {file}"
    raise CannotExecute(f"there is no {file.name} for {machine}. {cure}")


def _tools() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(os.environ.get("RUNPARITY_DEVICE_TOOLS") or Path(data, "runparity/device-tools"))
