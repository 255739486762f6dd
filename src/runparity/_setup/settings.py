"""What options and configuration together ask of the engine."""

from dataclasses import fields
from pathlib import Path

from runparity._api.records import Run
from runparity._base.sizes import parse_size
from runparity._engine.settings import EngineSettings
from runparity._judge.policy import load_policy
from runparity._setup.config import Config
from runparity._setup.options import RunOptions

# These belong to one call, and are neither stored nor taken over by --resume.
PER_CALL = ("out", "resume", "overwrite", "time_budget")


def stored_options(run: Run) -> RunOptions:
    names = {field.name for field in fields(RunOptions)} - {*PER_CALL}
    return RunOptions(**{name: value for name, value in run.selection.items() if name in names})


def engine_settings(options: RunOptions, config: Config) -> EngineSettings:
    policy = options.tolerances or (config.tolerances and config.path_or_name(config.tolerances))
    chosen = {
        "policy": load_policy(policy or None),
        "cell_timeout": options.cell_timeout or config.cell_timeout,
        "memory_limit": parse_size(options.memory_limit)
        if options.memory_limit
        else config.memory_limit,
        "cache_size": 0 if options.no_cache else config.cache_size,
        "vectors": options.vectors,
        "repeat": options.repeat,
        "job_options": {"layers": options.layers},
    }
    return EngineSettings.model_validate({k: v for k, v in chosen.items() if v is not None})


def baseline_paths(options: RunOptions, config: Config) -> list[Path] | None:
    if options.baseline:
        return [Path(path).expanduser() for path in options.baseline]
    return None if config.baseline is None else [config.path(path) for path in config.baseline]
