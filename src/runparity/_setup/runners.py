"""From what --runner takes to a runner that can be started."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from runparity._base.errors import UsageError, unknown
from runparity._base.plugins import registered as registered_plugins
from runparity._service.adapters import RUNNER_NAME
from runparity._setup.artifacts import labels, split_artifact
from runparity._setup.config import Config, RunnerTable
from runparity._setup.releases.install import Releases
from runparity._setup.releases.pip import as_version
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec


def registered_runners() -> dict[str, str]:
    return {point.name: point.value for point in registered_plugins("runners").values()}


def resolve_runners(
    selectors: Iterable[str], config: Config, pool: Pool, newest: bool = False
) -> list[RunnerSpec]:
    """With `newest`, a runner that names no release gets the newest one."""
    specs: dict[str, RunnerSpec] = {}
    for spec in _labelled([_resolve(selector, config, pool, newest) for selector in selectors]):
        other = specs.setdefault(spec.name, spec)
        if other.model_dump(exclude={"selector"}) != spec.model_dump(exclude={"selector"}):
            raise UsageError(
                f"{other.selector} and {spec.selector} are both named {spec.name!r}. Rename one."
            )
    return list(specs.values())


def choose_runners(
    named: Sequence[str], config: Config, pool: Pool, *, newest: bool, is_remote: bool = False
) -> list[RunnerSpec]:
    """Those named, which must be there. Otherwise the configured ones, or the installed ones."""
    defaults = [str(config.path(r)) if ".py:" in r else r for r in config.default_runners]
    if not (named or config.names_runners or is_remote or newest):
        defaults = (
            _installed(defaults, config, pool)
            or _installed(config.further_runners, config, pool)
            or defaults
        )
    runners = resolve_runners(named or defaults, config, pool, newest)
    for spec in runners if named and not is_remote else ():
        require_available(spec, pool)
    return runners


def _installed(names: Sequence[str], config: Config, pool: Pool) -> list[str]:
    return [n for n in names if not pool.describe(locate_runner(n, config)[0]).unavailable]


def resolve_runner(selector: str, config: Config, pool: Pool) -> RunnerSpec:
    """A configured name, a registered name, or FILE.py:Class.

    With @VERSION that release is installed, and with =FILE it runs that artifact.
    """
    return _labelled([_resolve(selector, config, pool)])[0]


def runner_as_it_is(name: str, config: Config, pool: Pool) -> RunnerSpec:
    """Without the managed releases that it has yet to install."""
    spec, version = locate_runner(name, config)
    return resolve_runner(name, config, pool) if version else _with_managed(spec, pool, False)


def _labelled(specs: list[RunnerSpec]) -> list[RunnerSpec]:
    found = iter(labels([spec.artifact for spec in specs if spec.artifact]))
    return [
        spec.model_copy(update={"name": f"{spec.name}+{next(found)}"}) if spec.artifact else spec
        for spec in specs
    ]


def _resolve(selector: str, config: Config, pool: Pool, newest: bool = False) -> RunnerSpec:
    selector, artifact = split_artifact(selector)
    if artifact:
        spec = _resolve(selector, config, pool, newest)
        own = {"selector": f"{spec.selector}={artifact}", "artifact": artifact}
        return spec.model_copy(update=own)
    spec, version = locate_runner(selector, config)
    spec = with_name(spec, pool)
    if version is None:
        return _with_managed(_at_newest(spec, pool) if newest else spec, pool)
    spec = _with_managed(_at_release(spec, version, pool), pool)
    if _split_version(selector)[1] is None:
        return spec
    named = {"name": f"{spec.name}@{version}", "selector": f"{spec.selector}@{version}"}
    return spec.model_copy(update=named)


def locate_runner(selector: str, config: Config) -> tuple[RunnerSpec, Version | None]:
    """The runner, and the release asked for. Nothing starts, so FILE.py:Class has no name yet."""
    selector, version = _split_version(split_artifact(selector)[0])
    configured = {name.lower(): name for name in config.runners}
    if name := configured.get(selector.strip().lower()):
        use, pinned = _split_version(config.runners[name].use or "")
        table = config.runners[name].model_copy(update={"use": use})
        return _configured(name, table, config), version or pinned
    if ":" not in selector and not selector.endswith(".py"):
        return _registered(selector, config), version
    return RunnerSpec(name="", selector=selector, target=_target(selector, Path())), version


def with_name(spec: RunnerSpec, pool: Pool) -> RunnerSpec:
    return spec.model_copy(update={"name": spec.name or pool.describe(spec).name})


def _at_release(spec: RunnerSpec, version: Version, pool: Pool) -> RunnerSpec:
    packages = pool.describe(spec).packages
    if not packages:
        raise UsageError(
            f"runner {spec.selector} does not say which package has release {version}. "
            'Declare it in the class, as in: packages = ["my-toolchain"]'
        )
    return Releases(spec, packages[0], packages, pool).runner_at(version)


def _at_newest(spec: RunnerSpec, pool: Pool) -> RunnerSpec:
    """It keeps its name, so that runs on different days compare."""
    packages = pool.describe(spec).packages
    if not packages or packages[0] == "torch":
        return spec
    releases = Releases(spec, packages[0], packages, pool)
    version = releases.newest()
    return releases.runner_at(version).model_copy(update={"selector": f"{spec.selector}@{version}"})


def _with_managed(spec: RunnerSpec, pool: Pool, installs: bool = True) -> RunnerSpec:
    if spec.device:
        return spec  # Describing it would connect, maybe from a host that has no part in the run.
    for package, release in pool.describe(spec).managed.items():
        releases = Releases(spec, package, [package], pool)
        if not (installs or releases.is_at_hand(Version(release))):
            break
        spec = releases.runner_at(Version(release))
    return spec


def require_available(spec: RunnerSpec, pool: Pool) -> None:
    """A device that does not answer is no wrong call: its cells are incomplete."""
    described = pool.describe(spec)
    if described.unavailable and not described.is_lost:
        raise UsageError(f"runner {spec.name} is not available: {described.unavailable}")


def _split_version(selector: str) -> tuple[str, Version | None]:
    runner, at, written = selector.rpartition("@")
    if not at or ":" in written or written.endswith(".py"):
        return selector, None
    if (version := as_version(written)) is None:
        raise UsageError(f"{selector}: {written!r} is not a version. Write it as {runner}@1.2.0.")
    return runner, version


def _registered(name: str, config: Config) -> RunnerSpec:
    registered = registered_runners()
    for known, target in registered.items():
        if known.lower() == name.strip().lower():
            return RunnerSpec(name=known, selector=known, target=target)
    problem = unknown("runner", name, {*registered, *config.runners})
    raise UsageError(f"{problem} `runparity runners` lists them.")


def _configured(name: str, table: RunnerTable, config: Config) -> RunnerSpec:
    place = f"[runners.{name}]"
    if not RUNNER_NAME.fullmatch(name):
        raise UsageError(f"{place}: name the runner with letters, digits and hyphens.")
    use = table.use or name
    try:
        json.dumps(table.options)
        if ":" in use or use.endswith(".py"):
            spec = RunnerSpec(name=name, selector=name, target=_target(use, config.path(".")))
        else:
            spec = _registered(use, config)
    except (UsageError, TypeError) as error:
        cure = "" if table.use else " Or set `use` to the runner that this one configures."
        raise UsageError(f"{place}: {error}{cure}") from None
    python = _python(table.python, config, place) if table.python else spec.python
    settings = {"name": name, "selector": name, "options": table.options, "python": python}
    device = None if table.device is None else _device(table.device, config, place)
    return spec.model_copy(update={**settings, "device": device})


def _device(written: str, config: Config, place: str) -> dict[str, Any]:
    for name, table in config.devices.items():
        if name.lower() == written.strip().lower():
            return table.settings(name, config.path)
    problem = unknown("device", written, config.devices)
    raise UsageError(f"{place}: {problem} A [devices.NAME] table defines one.")


def _python(written: str, config: Config, place: str) -> str:
    # Not resolved: a virtual environment's python is a link that must be called by its own path.
    found = shutil.which(config.path(written) if os.sep in written else written)
    if found is None:
        raise UsageError(f"{place}: python = {written!r} is not a program. Check the path.")
    return os.path.abspath(found)


def _target(selector: str, folder: Path) -> str:
    place, _, name = selector.rpartition(":")
    if not name.isidentifier():
        file = selector.rstrip(":")
        raise UsageError(f"{selector} names no class. Write it as {file}:MyRunner.")
    if not place.endswith(".py"):
        return selector
    path = folder / Path(place).expanduser()
    if not path.is_file():
        raise UsageError(f"there is no file {place} for runner {selector}. Check the path.")
    return f"{path.resolve()}:{name}"
