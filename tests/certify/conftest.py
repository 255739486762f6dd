"""Small profiles, and bundles that were really made from them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import tomlkit
from click.testing import CliRunner

from runparity._cli.main import main

DATA = Path(__file__).parent / "data"


class Lab:
    """The command line, in this process and on the workers that all tests share."""

    def __init__(self, folder, pool):
        self.folder, self.pool = folder, pool

    def __call__(self, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("runparity._workers.pool.Pool", lambda: self.pool)
            result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
        return result.exit_code, result.output

    def outline(self, name, cases, folder=None, **settings):
        family = {"name": "Tests", "suite": str(DATA / "certified_cases.py"), "cases": cases}
        path = (folder or self.folder) / f"{name}.toml"
        path.write_text(
            tomlkit.dumps({"name": name, "version": 1, **settings, "families": [family]})
        )
        return path

    def freeze(self, name, cases, folder=None, **settings):
        path = self.outline(name, cases, folder, **settings)
        status, output = self("profile", "freeze", path)
        assert status == 0, output
        return path.with_name(f"{name}-v1")

    def certify(self, profile, out, *more, settings=None, **options):
        runner = {"use": f"{DATA / 'certified_runner.py'}:Faulty", "options": options}
        config = self.folder / "runparity.toml"
        config.write_text(tomlkit.dumps({**(settings or {}), "runners": {"faulty": runner}}))
        given = ["--profile", profile, "--out", out, "--config", config]
        return self("certify", "--runner", "faulty", *given, *more)

    def key(self, name, *kind):
        """A private key of openssl's, and its public key."""
        private, public = self.folder / f"{name}.pem", self.folder / f"{name}.pub"
        subprocess.run(["openssl", "genpkey", "-out", private, *kind], check=True)
        subprocess.run(["openssl", "pkey", "-in", private, "-pubout", "-out", public], check=True)
        return private, public

    @staticmethod
    def certificate(bundle):
        return json.loads((bundle / "certificate.json").read_text())


@pytest.fixture(scope="session")
def lab(tmp_path_factory, shared_pool):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    return Lab(tmp_path_factory.mktemp("a lab é"), shared_pool)


@pytest.fixture(scope="session")
def keys(lab):
    return lab.key("vendor", "-algorithm", "ed25519")


@pytest.fixture(scope="session")
def small(lab):
    return lab.freeze("small", ["unary[sin]", "fed_back"])


@pytest.fixture(scope="session")
def honest(lab, small, keys):
    """Conformant, and signed."""
    status, output = lab.certify(small, lab.folder / "honest", "--key", keys[0])
    assert status == 0, output
    return lab.folder / "honest"


@pytest.fixture(scope="session")
def failing(lab, small):
    """Emulated, not signed, and wrong on the vector `tiny` of sin."""
    options = {"faults": {"sin": "wrong when tiny"}, "execution": "emulated"}
    status, output = lab.certify(small, lab.folder / "failing", **options)
    assert status == 1, output
    return lab.folder / "failing"


@pytest.fixture
def copy(tmp_path):
    return lambda bundle: shutil.copytree(bundle, tmp_path / "copy")
