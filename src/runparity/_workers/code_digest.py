"""The identity of the code that builds, runs and judges cases."""

import functools
import hashlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from runparity._service.origins import torch_version

# In a checkout these lie outside the package, and in a wheel inside it.
_JUDGING_PLUGINS = ("references", "suites")
# A runner has a fingerprint of its own, and a report changes no verdict.
_OTHER_PLUGINS = ("reports", "runners")


@functools.cache
def harness_digest() -> str:
    """The same for a checkout and for its wheel."""
    digest = hashlib.sha256(torch_version().encode())
    for name, file in sorted(dict(_sources()).items()):
        digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _sources() -> Iterator[tuple[str, Path]]:
    for plugin in ("", *_JUDGING_PLUGINS):
        spec = find_spec(f"runparity.{plugin}".rstrip("."))
        for folder in (spec and spec.submodule_search_locations) or ():
            for file in Path(folder).rglob("*.py"):
                name = Path(plugin, file.relative_to(folder))
                if name.parts[0] not in _OTHER_PLUGINS:
                    yield name.as_posix(), file
