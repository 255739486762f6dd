"""A certificate's pages, as the writers in `runparity.certificates` draw them."""

import os
from importlib import import_module
from importlib.metadata import EntryPoint
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._base.files import write_atomically
from runparity._base.plugins import registered
from runparity._certify import evidence
from runparity._certify.certificate import Certificate
from runparity._runs.folders import writing_to


def draw_report(name: str, certificate: Certificate) -> bytes:
    content: str | bytes = _writer(name).load()(certificate)
    return content.encode() if isinstance(content, str) else content


def drawing_code(name: str) -> str:
    """A digest that changes whenever the same certificate might give other bytes."""
    digest: str = import_module(_writer(name).module).fingerprint(name)
    return digest


def write_pages(folder: Path, certificate: Certificate) -> None:
    pages = {folder / name: draw_report(name, certificate) for name in evidence.REPORTS}
    with writing_to(folder):
        for path in filter(os.path.lexists, list(pages)):
            if not path.is_file() or path.read_bytes() != pages.pop(path):
                raise UsageError(f"{path} exists. Move it, or give --pages another folder.")
        for path, data in pages.items():
            write_atomically(path, data)


def _writer(name: str) -> EntryPoint:
    if writer := registered("certificates").get(name):
        return writer
    raise UsageError(f"no writer of {name} is registered. Install runparity again.")
