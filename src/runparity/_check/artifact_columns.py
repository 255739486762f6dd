"""Pairs the files of --artifact with runners, and looks into them before any run is written."""

from collections.abc import Sequence
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._setup.artifacts import parse_artifact, usual_runner
from runparity._setup.config import Config
from runparity._setup.runners import require_available, resolve_runner
from runparity._workers.pool import Pool
from runparity._workers.specs import Found


def artifact_columns(
    written: Sequence[str], runners: Sequence[str], config: Config, pool: Pool
) -> dict[str, Found]:
    """By selector. A file goes to each named runner that takes it, or else to its usual one."""
    artifacts = list(map(parse_artifact, written))
    columns = {}
    formats = {r: pool.describe(resolve_runner(r, config, pool)).formats for r in runners}
    suffixes = [Path(artifact.path).suffix.lower() for artifact in artifacts]
    for runner, taken in formats.items():
        if not {*taken} & {*suffixes}:
            takes = f"takes {', '.join(taken)}" if taken else "takes no artifacts"
            raise UsageError(
                f"{runner} cannot run {Path(artifacts[0].path).name}: it {takes}. Leave out "
                "--runner, and the file's format decides."
            )
    for artifact, suffix in zip(artifacts, suffixes, strict=True):
        named = [runner for runner in runners if suffix in formats[runner]]
        for runner in named or [usual_runner(artifact)]:
            spec = resolve_runner(f"{runner}={artifact}", config, pool)
            require_available(spec, pool)
            if (found := pool.describe(spec).artifact) is None:
                raise UsageError(f"runner {runner}: {pool.describe(spec).unavailable}")
            columns[f"{runner if named else found.runner or runner}={artifact}"] = found
    return columns


def batch_size(found: Found) -> int:
    """The size that the first axes of all its batched inputs have, or 0."""
    sizes = {port.shape[0] for port in found.inputs or () if port.shape and port.shape[1:]}
    return (sizes.pop() or 0) if len(sizes) == 1 else 0
