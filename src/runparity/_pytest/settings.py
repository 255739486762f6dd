"""All that a run needs, settled once by the controller and sent to xdist's workers."""

import random
from dataclasses import fields
from pathlib import Path

import pytest
from pydantic import BaseModel

from runparity._api.records import Run
from runparity._engine.settings import EngineSettings
from runparity._runs.baselines.baseline import read_baselines
from runparity._runs.defects.catalogue import Catalogue
from runparity._setup.config import load_config
from runparity._setup.options import RunOptions
from runparity._setup.runners import choose_runners
from runparity._setup.settings import baseline_paths, engine_settings, stored_options
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec


class Settings(BaseModel):
    """`paths` has the controller's absolute path for each --suite that is one."""

    options: RunOptions
    paths: dict[str, str]
    optional_suites: list[str]
    optional_tags: list[str]
    runners: list[RunnerSpec]
    engine: EngineSettings
    baselines: dict[str, str]
    catalogue: Catalogue
    packing: bool
    finished: list[str] = []
    unfinished_rows: list[str] = []
    seed: int

    def suites(self) -> list[str]:
        """A gateway may start in another folder, or have the files in another place."""
        return [
            self.paths[name] if name in self.paths and _is_moved(name, self.paths[name]) else name
            for name in self.options.suite
        ]


def read_options(config: pytest.Config) -> RunOptions:
    return RunOptions(
        **{f.name: config.getoption(f"runparity_{f.name}") for f in fields(RunOptions)}
    )


def resumed_options(options: RunOptions, earlier: Run, has_paths: bool) -> RunOptions:
    """What is not given again stays as it was."""
    stored = stored_options(earlier).given()
    if has_paths:
        stored.pop("suite", None)
    if options.baseline or options.no_baseline:
        stored = {name: value for name, value in stored.items() if "baseline" not in name}
    return RunOptions(**{**stored, **options.given()})


def settle(options: RunOptions, pool: Pool, is_remote: bool) -> Settings:
    config = load_config(options.config)
    runners = choose_runners(
        options.runner, config, pool, newest=options.newest, is_remote=is_remote
    )
    is_known = options.runner and not is_remote
    may_pack = not is_known or any(pool.describe(spec).packs for spec in runners)
    return Settings(
        options=options,
        paths={name: str(Path(name).absolute()) for name in options.suite if Path(name).exists()},
        optional_suites=config.optional_suites,
        optional_tags=config.optional_tags,
        runners=runners,
        engine=engine_settings(options, config),
        baselines={} if options.no_baseline else read_baselines(baseline_paths(options, config)),
        catalogue=config.catalogue(),
        packing=may_pack and not (options.solo or options.layers) and (options.repeat or 1) == 1,
        seed=random.SystemRandom().getrandbits(32),
    )


def _is_moved(written: str, absolute: str) -> bool:
    return not Path(written).exists() and Path(absolute).exists()
