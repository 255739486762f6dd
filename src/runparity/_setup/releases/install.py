"""Giving a runner another release of one package."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from runparity._base.errors import UsageError
from runparity._service.overlay import MANIFEST, SUFFIX
from runparity._setup.releases import store
from runparity._setup.releases.companions import at_floor, in_step, is_met, requirements_in
from runparity._setup.releases.npm import PipAndNpm
from runparity._setup.releases.pip import InstallError, Wheel, check_name, is_release
from runparity._workers.attempt import Attempt, Failure
from runparity._workers.pool import Pool
from runparity._workers.process import STARTUP_SECONDS
from runparity._workers.specs import RunnerSpec

_BINARY_MISMATCH = re.compile(r"undefined symbol|symbol not found", re.I)


class Releases:
    """The releases of `package` for one runner, whose toolchain is the packages `declared`.

    The main package takes its companions along. Any other changes alone.
    """

    def __init__(
        self,
        spec: RunnerSpec,
        package: str,
        declared: Sequence[str],
        pool: Pool,
        find_links: Sequence[str] = (),
    ) -> None:
        check_name(package)
        self.package: str = canonicalize_name(package)
        names: list[str] = [canonicalize_name(name) for name in declared]
        self.is_main = names[:1] in ([], [self.package])
        self._companions = [name for name in names[1:] if self.is_main and name != "torch"]
        self._spec, self._pool = spec, pool
        self.pip = PipAndNpm(spec.python, spec.path, find_links, pool.describe(spec).from_npm)

    def runner_at(self, version: Version) -> RunnerSpec:
        """Installs the release unless it is at hand. Raises InstallError."""
        if self._is_installed(self.package, version):
            # The installed copy may be hidden behind a source tree.
            with contextlib.suppress(InstallError):
                return self._checked(self._spec, version)
        folder = store.place_of(self.package, version, self._companions, self.pip)
        try:
            if not store.is_current(folder, self.pip):
                with store.workspace(folder) as scratch:
                    # Another process may have held the lock to install the same.
                    if not store.is_current(folder, self.pip):
                        _announce(f"installing {self.package} {version}")
                        store.publish(self._build(version, scratch), folder)
        except (InstallError, InvalidRequirement) as error:
            problem = str(error).partition("\n")[0]
            raise InstallError(f"{self.package} {version} does not install: {problem}.") from None
        return self._checked(self._with(folder), version)

    def is_at_hand(self, version: Version) -> bool:
        folder = store.place_of(self.package, version, self._companions, self.pip)
        return store.is_current(folder, self.pip)

    def newest(self) -> Version:
        final = [each for each in self.pip.releases(self.package) if not each.is_prerelease]
        if not final:
            raise InstallError(f"pip finds no release of {self.package} for this Python.")
        return final[-1]

    def _is_installed(self, package: str, version: Version) -> bool:
        survey = self.pip.survey
        return (
            is_release(version, survey.versions.get(package)) and package not in survey.unreleased
        )

    def _with(self, folder: Path) -> RunnerSpec:
        return self._spec.model_copy(update={"path": [str(folder), *self._spec.path]})

    def _checked(self, spec: RunnerSpec, version: Version) -> RunnerSpec:
        try:
            versions = self._pool.describe(spec).versions
        except UsageError as error:
            raise InstallError(f"with {self.package} {version}, {error}") from None
        for name, imported in versions.items():
            if canonicalize_name(name) == self.package and not is_release(version, imported):
                raise InstallError(
                    f"{self.package} {version} is installed, but the runner imports another copy "
                    f"(version {imported}). Take that off PYTHONPATH, or uninstall it."
                )
        return spec

    def _build(self, version: Version, scratch: Path) -> Path:
        release = scratch / "release"
        wheel = self.pip.install(self.package, version, release)
        needs = requirements_in(release, self.pip)
        required = [canonicalize_name(need.name) for need in needs]
        parts = [name for name in required if name.startswith(f"{self.package}-")]
        paired = in_step(self.package, version, self._companions, needs, self.pip)
        floors = at_floor(dict.fromkeys([*self._companions, *parts]), needs, self.pip)
        built = self._assemble(release, wheel, paired | floors)
        is_open = "torch" in required or bool(floors)
        problem = self._start_problem(built) if is_open else None
        if problem is None:
            return built
        # Metadata cannot say that a binary links against one torch only.
        if _BINARY_MISMATCH.search(problem) and (torch := at_floor(["torch"], needs, self.pip)):
            return self._assemble(release, wheel, paired | floors | torch)
        return self._assemble(release, wheel, paired) if floors else built

    def _assemble(self, release: Path, wheel: Wheel, pins: dict[str, Version]) -> Path:
        """One folder, since binaries find their neighbours by relative paths."""
        built = Path(tempfile.mkdtemp(SUFFIX, dir=release.parent))
        _merge(release, built)
        wheels = [wheel]
        for name, version in pins.items():
            if not self._is_installed(name, version):
                wheels.append(self._add(name, version, built))
        needs = [Requirement(f"{name}=={version}") for name, version in pins.items()]
        needs += map(Requirement, [f"{self.package}=={wheel.version}", *self._companions])
        wanted, needs = list(map(str, needs)), [*needs, *requirements_in(built, self.pip)]
        if any(need.extras or not is_met(need, self._versions(wheels)) for need in needs):
            for name, version in self.pip.resolve(wanted, built).items():
                wheels.append(self._add(name, version, built, build=True))
            needs += requirements_in(built, self.pip)
        met = sorted({str(need) for need in needs if is_met(need, self._versions(wheels))})
        manifest = store.Manifest(tag=self.pip.survey.tag, wheels=wheels, needs=met)
        (built / MANIFEST).write_text(manifest.model_dump_json(indent=1))
        return built

    def _add(self, package: str, version: Version, built: Path, build: bool = False) -> Wheel:
        _announce(f"  with {package} {version}")
        # pip does not add to a namespace package that is already in its target.
        own = Path(tempfile.mkdtemp(dir=built.parent))
        wheel = self.pip.install(package, version, own, build)
        _merge(own, built)
        return wheel

    def _versions(self, wheels: list[Wheel]) -> dict[str, str]:
        return self.pip.survey.versions | {wheel.package: wheel.version for wheel in wheels}

    def _start_problem(self, built: Path) -> str | None:
        spec, attempt = self._with(built), Attempt(STARTUP_SECONDS)
        try:
            self._pool.start(spec, False, attempt).retire()
        except Failure as failure:
            return f"{failure}\n{attempt.log}"
        return None


def _announce(text: str) -> None:
    """A download takes long, and `run` holds back sys.stderr until pytest has started."""
    print(text, file=sys.__stderr__, flush=True)


def _merge(source: Path, target: Path) -> None:
    def link(file: str, copy: str) -> None:
        Path(copy).unlink(missing_ok=True)
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    shutil.copytree(source, target, copy_function=link, dirs_exist_ok=True)
