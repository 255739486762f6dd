"""A digest of all that a page's bytes depend on, besides the certificate."""

import hashlib
import inspect
import sys
from importlib import import_module
from pathlib import Path

from runparity import Certificate, Environment, SweepResult

from .. import _templates, _text

_LIBRARIES = {"certificate.html": ("jinja2", "markupsafe"), "certificate.pdf": ("reportlab",)}


def fingerprint(page: str) -> str:
    """Whatever is left out here could get an honest page called a forgery."""
    used = (Certificate, Environment, SweepResult, _templates, _text)
    shared = [Path(inspect.getfile(each)) for each in used]
    libraries = [Path(inspect.getfile(import_module(name))) for name in _LIBRARIES[page]]
    packages = [sorted(file.parent.rglob("*.py")) for file in (Path(__file__), *libraries)]
    parts = [file.read_bytes() for files in (shared, *packages) for file in files]
    parts.append(_templates.source("certificate.html", "certificate.css").encode())
    # Python's tables of characters decide what is printable, and how it is composed.
    parts.append(repr(sys.version_info[:2]).encode())
    if "reportlab" in _LIBRARIES[page]:
        parts.append(repr(_reportlab_settings()).encode())
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _reportlab_settings() -> list[object]:
    """Users can change these, in ~/.reportlab_settings and with RL_ variables."""
    from reportlab import rl_config, rl_settings

    return [getattr(rl_config, name) for name in rl_settings.__all__ if "SearchPath" not in name]
