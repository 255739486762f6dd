"""Which versions of a toolchain's other packages go with a release of its main one."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from runparity._setup.releases.pip import Pip, as_version

_FLOORS = (">=", ">", "~=", "==")


def requirements_in(folder: Path, pip: Pip) -> list[Requirement]:
    """What the packages in the folder require under the runner's Python."""
    python = pip.survey.python_version
    facts = {"python_full_version": python, "python_version": python.rpartition(".")[0]}
    declared = (
        text for d in metadata.distributions(path=[str(folder)]) for text in d.requires or []
    )
    needs = map(Requirement, declared)
    return [n for n in needs if n.marker is None or n.marker.evaluate({**facts, "extra": ""})]


def is_met(need: Requirement, versions: Mapping[str, str]) -> bool:
    version = as_version(versions.get(canonicalize_name(need.name), ""))
    return version is not None and need.specifier.contains(version, prereleases=True)


def in_step(
    main: str, version: Version, companions: Iterable[str], needs: Sequence[Requirement], pip: Pip
) -> dict[str, Version]:
    """Packages that are released together need not say so, as a compiler and its runtime."""
    required = {canonicalize_name(need.name) for need in needs if need.specifier}
    installed = pip.survey.versions
    pins = {}
    for name in companions:
        is_kin = name.partition("-")[0] == main.partition("-")[0]
        if name in required or not (is_kin or installed.get(name) == installed.get(main)):
            continue
        series = [v for v in pip.releases(name) if v.release[:2] == version.release[:2]]
        if earlier := [v for v in series if v <= version]:
            pins[name] = earlier[-1]
    return pins


def at_floor(names: Iterable[str], needs: Sequence[Requirement], pip: Pip) -> dict[str, Version]:
    """A release was built against its declared lower bound, and knew nothing of later ones."""
    pins = {}
    for name in names:
        own = [need for need in needs if canonicalize_name(need.name) == name]
        if any(bound.operator in _FLOORS for need in own for bound in need.specifier):
            allowed = [v for v in pip.releases(name) if all(is_met(n, {name: str(v)}) for n in own)]
            if allowed:
                pins[name] = min(allowed, key=lambda version: (version.is_prerelease, version))
    return pins
