import base64
import hashlib
import os
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from runparity._cli.main import main
from runparity._setup.releases.pool import SharingPool

DATA = Path(__file__).parent / "data"


class Wheels:
    """A folder of wheels."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def add(self, name, version, code=None, requires=()):
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        files = {
            f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {r}" for r in requires)]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        if code is not None:
            files[f"{module}/__init__.py"] = code
        rows = [f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items()]
        files[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
        path = self.folder / f"{module}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in files.items():
                wheel.writestr(member, text)
        return path

    def toy(self, version, result, requires=()):
        """`result` is the expression that the release compiles x + 1 to add."""
        return self.add("toyrt", version, f"def compile():\n    return {result}\n", requires)


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """pip sees no index and none of the machine's settings, and the cache is empty."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    made = Wheels(tmp_path / "wheels é")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", made.folder.as_uri())
    monkeypatch.setenv("RUNPARITY_CACHE_DIR", str(tmp_path / "the cache"))
    return made


class _LastingPool(SharingPool):
    def close(self):
        """The tests share one import of torch."""


@pytest.fixture(scope="session")
def pool():
    lasting = _LastingPool()
    yield lasting
    SharingPool.close(lasting)


@pytest.fixture
def toy():
    return lambda name="Toy": f"{DATA / 'toy_runner.py'}:{name}"


@pytest.fixture
def toy_cases():
    return str(DATA / "toy_cases.py")


@pytest.fixture
def bisect(pool, toy_cases, monkeypatch):
    """The command, in this process."""
    import runparity._triage.bisect_git  # noqa: F401  It must bind the real Pool.

    monkeypatch.setattr("runparity._setup.releases.pool.SharingPool", lambda: pool)
    monkeypatch.setattr("runparity._workers.pool.Pool", lambda: pool)

    def call(*arguments, source=toy_cases):
        words = ["bisect", source, "-k", "add_one", *arguments]
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    return call
