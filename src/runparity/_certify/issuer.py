"""Which code judges and draws here, so that a bundle can name it and a verifier can compare."""

import functools
from pathlib import Path

from runparity._certify import evidence
from runparity._certify.certificate import Issuer
from runparity._certify.documents import sha256
from runparity._certify.pages import drawing_code


def this_issuer() -> Issuer:
    return Issuer(judge=_core(), pages={name: drawing_code(name) for name in evidence.REPORTS})


@functools.cache
def _core() -> str:
    """All of it: a module left out would turn an honest change into an accusation."""
    root = Path(__file__).parents[1]
    sources = sorted([*root.glob("_*.py"), *root.glob("_*/**/*.py")])
    return sha256(" ".join(sha256(source.read_bytes()) for source in sources).encode())
