"""Asks a runner about a user's artifact, and records which bytes that is."""

import hashlib
from pathlib import Path
from typing import Any

from runparity._api.artifacts import Artifact, Misfit
from runparity._api.runner import Runner
from runparity._base.checksums import sha256_of
from runparity._base.errors import describe_exception

_MAX_PROBLEM = 300


def inspect(runner: Runner, path: str, weights: str | None, method: str | None) -> dict[str, Any]:
    artifact = Artifact(Path(path), Path(weights) if weights else None, method)
    if artifact.path.suffix.lower() not in runner.formats:
        takes = f"takes {', '.join(runner.formats)}" if runner.formats else "takes no artifacts"
        raise Misfit(f"{runner.name} {takes}. Leave out --runner, or name another.")
    try:
        contents = runner.inspect(artifact)
    except Misfit:
        raise
    except Exception as error:
        problem = describe_exception(error).partition("\n")[0][:_MAX_PROBLEM]
        raise Misfit(
            f"it is cut short, damaged or from another release ({problem}). Expected a whole "
            f"{artifact.path.suffix} file that {runner.name} can read."
        ) from error
    if artifact.weights and not contents.weights:
        raise Misfit(f"it reads no separate weights. Leave out {artifact.weights.name}.")
    paths = [file for file in (artifact.path, contents.weights, *contents.more_weights) if file]
    files = list(map(_stamp, paths))
    return {**contents._asdict(), "files": files, "marks": _marks(paths)}


def unchanged(files: list[dict[str, Any]], marks: str, method: str) -> Artifact:
    """The artifact that `inspect` recorded."""
    paths = [Path(file["path"]) for file in files]
    if _marks(paths) != marks:
        raise Misfit(f"{paths[0].name} has changed since the run began. Run it again.")
    return Artifact(paths[0], paths[1] if paths[1:] else None, method)


def _marks(paths: list[Path]) -> str:
    """What any write changes, so that a large file need not be hashed again."""
    facts = (file.stat() for path in paths for file in _files(path).values())
    return repr([(each.st_ino, each.st_size, each.st_ctime_ns) for each in facts])


def _stamp(path: Path) -> dict[str, Any]:
    """A folder's digest is that of the lines which sha256sum prints for its files, in order."""
    files = _files(path)
    if path.is_dir():
        listing = "".join(f"{sha256_of(file)}  {name}\n" for name, file in files.items())
        digest = hashlib.sha256(listing.encode()).hexdigest()
    else:
        digest = sha256_of(path)
    size = sum(file.stat().st_size for file in files.values())
    return {"path": str(path), "sha256": digest, "size": size}


def _files(path: Path) -> dict[str, Path]:
    found = {f.relative_to(path).as_posix(): f for f in (path, *path.rglob("*")) if f.is_file()}
    return dict(sorted(found.items()))
