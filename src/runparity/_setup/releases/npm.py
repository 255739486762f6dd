"""Packages that npm has, installed so that Python takes them for distributions."""

import json
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from runparity._base.checksums import sha256_of
from runparity._setup.releases.pip import InstallError, Pip, Wheel, as_version


class PipAndNpm(Pip):
    """npm gives the packages `from_npm`, with the user's own settings. None of their code runs."""

    def __init__(
        self,
        python: str | None,
        path: Sequence[str],
        find_links: Sequence[str],
        from_npm: Sequence[str],
    ) -> None:
        super().__init__(python, path, find_links)
        self._from_npm = from_npm

    def releases(self, package: str) -> list[Version]:
        if package not in self._from_npm:
            return super().releases(package)
        # A nightly's name is no version to Python.
        return sorted(filter(None, map(as_version, _npm("view", package, "versions"))))

    def install(self, package: str, version: Version, target: Path, build: bool = False) -> Wheel:
        if package not in self._from_npm:
            return super().install(package, version, target, build)
        number = ".".join(map(str, (*version.release, 0, 0)[:3]))
        (packed,) = _npm("pack", f"{package}@{number}", f"--pack-destination={target.parent}")
        archive, modules = target.with_name(packed["filename"]), target / "node_modules"
        with tarfile.open(archive) as files:
            files.extractall(modules, filter="data")
        (modules / "package").rename(modules / package)
        about = target / f"{package.replace('-', '_')}-{number}.dist-info"
        about.mkdir()
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {package}\nVersion: {number}\n"
        )
        (about / "RECORD").write_text(f"{about.name}/RECORD,,\n")
        return Wheel(package, number, archive.name, "", sha256_of(archive))


def _npm(*arguments: str) -> Any:
    if not (npm := shutil.which("npm")):
        raise InstallError("npm is missing. Install Node.js")
    command = [npm, *arguments, "--json", "--ignore-scripts"]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    answer = json.loads(done.stdout or "{}")
    if done.returncode:
        problem = answer.get("error", {}).get("summary") or done.stderr.strip()
        raise InstallError(f"npm says: {problem.rstrip('.')}")
    return answer
