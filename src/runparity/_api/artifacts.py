"""A file that a user built and ships, which a runner executes in place of its own compile."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from runparity._base.errors import UsageError


class Artifact(NamedTuple):
    """`weights` is a separate file of them. Without a `method`, the usual one is meant."""

    path: Path
    weights: Path | None = None
    method: str | None = None

    def choose_method(self, found: Sequence[str], usual: str) -> str:
        """The one that was named, or else the usual one, or else the only one."""
        method = self.method or (found[0] if len(found) == 1 else usual)
        if method not in found:
            raise Misfit(
                f"it has no method {method}, only {', '.join(found) or 'none'}. Name one, as in "
                f"{self.path.name}:{found[0] if found else 'METHOD'}."
            )
        return method

    def require_weights(self, *suffixes: str) -> Path:
        """The file that was named, or else the one beside it that has its stem."""
        beside = (self.path.with_suffix(suffix) for suffix in suffixes)
        if found := self.weights or next(filter(Path.is_file, beside), None):
            return found
        raise Misfit(
            f"its weights are in a separate file. Name both, as in {self.path.name},"
            f"WEIGHTS{suffixes[0]}."
        )


class Port(NamedTuple):
    """One input or output. Whatever the file does not say, or lets vary, is empty or None."""

    name: str = ""
    dtype: str | None = None
    shape: Sequence[int | None] | None = None

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape or ())
        form = (self.dtype or "") + f"[{sizes}]" * (self.shape is not None)
        return f"{self.name} {form}".strip() or "a tensor"


class Contents(NamedTuple):
    """What a runner finds in an artifact. None means that the file does not say.

    `weights` is the separate file that it will read, and `runner` one that suits the file better.
    `cpu_features` are those that its machine code needs, as /proc/cpuinfo names them.
    """

    method: str
    inputs: Sequence[Port] | None = None
    outputs: Sequence[Port] | None = None
    weights: Path | None = None
    runner: str = ""
    cpu_features: Sequence[str] | None = ()


class Misfit(UsageError):
    """The user's artifact is damaged, or is for other inputs or another machine."""
