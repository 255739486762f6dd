"""FILE[,WEIGHTS][:METHOD], and the runners that execute it."""

import re
from collections.abc import Sequence
from pathlib import Path

from runparity._base.errors import UsageError
from runparity._base.plugins import registered
from runparity._workers.specs import ArtifactSpec

_WITH_RUNNER = re.compile(r"([\w.+@-]+|.+?\.py:\w+(?:@[\w.+]+)?)=(.+)")
_CLASS = re.compile(r".*\.py:\w+(@[\w.+]+)?")


def parse_artifact(written: str) -> ArtifactSpec:
    """A path that exists is never split, whatever it holds."""
    rest, method, weights = written, None, None
    if not _path(rest).exists() and (match := re.fullmatch(r"(.+):([\w.$-]+)", rest)):
        rest, method = match[1], match[2]
    if not _path(rest).exists():
        cuts = [(rest[: m.start()], rest[m.end() :]) for m in re.finditer(", ?", rest)]
        rest, weights = next((cut for cut in cuts if _path(cut[0]).exists()), (rest, None))
    for file in (rest, weights):
        if file is not None and not (file and _path(file).exists()):
            raise UsageError(f"there is no file {file} for --artifact. Check the path.")
    return ArtifactSpec(
        path=str(_path(rest)), weights=weights and str(_path(weights)), method=method
    )


def split_artifact(selector: str) -> tuple[str, ArtifactSpec | None]:
    """A selector may be RUNNER=ARTIFACT."""
    match = None if _CLASS.fullmatch(selector) else _WITH_RUNNER.fullmatch(selector)
    return (match[1], parse_artifact(match[2])) if match else (selector, None)


def usual_runner(artifact: ArtifactSpec) -> str:
    """An entry point that is named for a suffix has the class of its runner."""
    points, path = registered("artifacts"), Path(artifact.path)
    target = getattr(points.get(path.suffix.lower().removeprefix(".")), "value", None)
    for name, point in registered("runners").items():
        if point.value == target:
            return name
    raise UsageError(
        f"no runner is registered for files like {path.name}. --artifact takes "
        f"{', '.join(f'.{suffix}' for suffix in points)}, or another with its --runner."
    )


def labels(artifacts: Sequence[ArtifactSpec]) -> list[str]:
    """For the names of their columns: the file's name, and whatever more tells them apart."""

    def label(artifact: ArtifactSpec, detail: int) -> str:
        paths = [artifact.path, *filter(None, [artifact.weights] * bool(detail))]
        words = [part for path in paths for part in Path(path).parts[1:][-max(detail, 1) :]]
        return re.sub(r"[^\w.+-]+", "_", ".".join([*words, *filter(None, [artifact.method])]))

    count, detail = len(set(map(str, artifacts))), 0
    deepest = max((len(str(artifact).split("/")) for artifact in artifacts), default=0)
    while len({label(artifact, detail) for artifact in artifacts}) < count and detail < deepest:
        detail += 1
    return [label(artifact, detail) for artifact in artifacts]


def _path(written: str) -> Path:
    return Path(written).expanduser().absolute()
