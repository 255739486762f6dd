"""Bisecting one cell over the releases of a package."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from runparity._api.records import Declarations
from runparity._base.errors import UsageError
from runparity._base.files import full_disk
from runparity._engine.engine import Engine
from runparity._engine.job import Job
from runparity._setup.artifacts import split_artifact
from runparity._setup.config import load_config
from runparity._setup.releases.install import Releases
from runparity._setup.releases.pip import InstallError
from runparity._setup.runners import locate_runner, with_name
from runparity._setup.settings import engine_settings
from runparity._triage.bisect import Bisection, Verdict
from runparity._triage.bisect_sighting import Sighting
from runparity._triage.target import Target
from runparity._workers.attempt import Failure
from runparity._workers.guard import guarded
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec


@dataclass
class Search:
    """What to search. `repeats` is how often an outcome must show to be believed."""

    ends: tuple[Version, Version]
    package: str | None = None
    find_links: Sequence[str] = ()
    pre: bool = False
    repeats: int = 5


@dataclass
class BisectResult:
    """`selector` names the runner, without a release of the package."""

    target: Target
    search: Search
    selector: str
    package: str
    is_main: bool
    bisection: Bisection
    verdict: Verdict


def uncached_engine(target: Target, pool: Pool) -> Engine:
    """A stored artifact could hide a rebuilt toolchain, or a compiler that is flaky."""
    options = replace(target.options, no_cache=True, repeat=None)
    engine = Engine(engine_settings(options, load_config(options.config)), pool)
    # The search itself stays in this process, where an interrupted install can clean up.
    guarded(lambda: _rehearse(engine, target.job))
    return engine


def _rehearse(engine: Engine, job: Job) -> None:
    """If the case takes PyTorch down here, the guard remembers it, and its cells are invalid."""
    with contextlib.suppress(Failure):  # The cells will say so too.
        subject = engine.subject(job)
        for vector in (vector for group in subject.groups() for vector in group):
            subject.expected(vector, Declarations())


def bisect_releases(
    target: Target, search: Search, pool: Pool, say: Callable[[str], None]
) -> BisectResult:
    old, new = sorted(search.ends)
    if old == new:
        raise UsageError(f"both ends are {old}. Give two releases.")
    releases, selector = _releases_of(target, search, pool)
    artifact = split_artifact(target.options.runner[0])[1]
    specs: dict[Version, RunnerSpec] = {}

    def look(version: Version, sighting: Sighting, times: int) -> None:
        was_steady = bool(sighting.cells) and sighting.is_steady
        try:
            if version not in specs:
                spec = with_name(releases.runner_at(version), pool)
                specs[version] = spec.model_copy(update={"artifact": artifact})
            sighting.evaluate(engine, target.job, specs[version], times)
        except InstallError as error:
            if full_disk(error):  # No fault of this release, and the next would fare no better.
                raise
            sighting.problem = str(error)
        if not (was_steady and sighting.is_steady):
            say(f"{releases.package} {version}: {sighting}")

    def between() -> list[Version]:
        listed = releases.pip.releases(releases.package)
        if not listed:
            raise UsageError(
                f"pip finds no wheel of {releases.package}, so the releases between the ends are "
                "not known. Check the index, or give a folder with --find-links."
            )
        with_pre = search.pre or old.is_prerelease or new.is_prerelease
        public = {Version(v.public) for v in listed if with_pre or not v.is_prerelease}
        return sorted(v for v in public if Version(old.public) < v < Version(new.public))

    with uncached_engine(target, pool) as engine:
        bisection = Bisection(old, new, look, search.repeats)
        verdict = bisection.run(between)
    return BisectResult(
        target, search, selector, releases.package, releases.is_main, bisection, verdict
    )


def _releases_of(target: Target, search: Search, pool: Pool) -> tuple[Releases, str]:
    spec, pinned = locate_runner(target.options.runner[0], load_config(target.options.config))
    try:
        declared = pool.describe(spec).packages
    except UsageError:
        if not search.package:
            raise
        declared = []  # Its file may import the package, which need not be installed yet.
    if not (package := search.package or next(iter(declared), None)):
        raise UsageError(
            f"runner {spec.selector} declares no `packages`. Name the one to bisect with --package."
        )
    releases = Releases(spec, package, declared, pool, search.find_links)
    if pinned is None or releases.is_main:
        return releases, spec.selector
    spec = Releases(spec, declared[0], declared, pool, search.find_links).runner_at(pinned)
    return Releases(spec, package, declared, pool, search.find_links), f"{spec.selector}@{pinned}"
