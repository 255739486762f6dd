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
        """The one that was named, or else the usual one, or else the first."""
        method = self.method or (usual if usual in found or not found else found[0])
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
    """One input or output. Whatever the file does not say, or lets vary, is empty or None.

    For sizes that vary, `axes` has each axis's name, and `limits` its lowest and highest size,
    with 0 for a lowest that is not known.
    `shapes` lists them all, if it takes only some. A stored number stands for itself times `scale`
    plus `offset`, each given once or for every channel. An image takes only pixels, 0 to 255.
    """

    name: str = ""
    dtype: str | None = None
    shape: Sequence[int | None] | None = None
    axes: Sequence[str] = ()
    limits: Sequence[tuple[int, int | None]] = ()
    shapes: Sequence[Sequence[int]] = ()
    scale: Sequence[float] = ()
    offset: Sequence[float] = ()
    is_image: bool = False

    def takes(self, shape: Sequence[int]) -> bool:
        if self.shapes:
            return list(shape) in map(list, self.shapes)
        if self.shape is None:
            return True
        fixed, limited = zip(self.shape, shape, strict=False), zip(self.limits, shape, strict=False)
        return (
            len(self.shape) == len(shape)
            and all(wanted in (None, size) for wanted, size in fixed)
            and all(low <= size <= (high or size) for (low, high), size in limited)
        )

    def __str__(self) -> str:
        ranges = [f"{low}..{high or ''}" for low, high in self.limits]
        sizes = [
            ranges[axis] if size is None and ranges else "?" if size is None else str(size)
            for axis, size in enumerate(self.shape or ())
        ]
        shape = " or ".join(str(list(each)) for each in self.shapes) or f"[{', '.join(sizes)}]"
        form = (self.dtype or "") + ("" if self.shape is None else shape)
        return f"{self.name} {form}".strip() or "a tensor"


class Contents(NamedTuple):
    """What a runner finds in an artifact. None means that the file does not say.

    `weights` is the separate file that it will read, and `runner` one that suits the file better.
    `cpu_features` are those that its machine code needs, as /proc/cpuinfo names them.
    `more_weights` are further files that it reads, and `methods` all that it has. If it is
    quantised, `bits` is the width of its narrowest weights, and `quantises_activations` says
    whether it rounds more than those. If every quantised matrix has a scale for each so many
    weights, that is its `block`. It `is_stateful` if a call depends on the calls before.
    `optimisations` are those of the runtime, which `adopt` leaves out when `without` names them.
    `notes` tell its owner what to bear in mind, and stand beside the verdict.
    """

    method: str
    inputs: Sequence[Port] | None = None
    outputs: Sequence[Port] | None = None
    weights: Path | None = None
    runner: str = ""
    cpu_features: Sequence[str] | None = ()
    more_weights: Sequence[Path] = ()
    methods: Sequence[str] = ()
    bits: int = 0
    block: int = 0
    quantises_activations: bool = False
    is_stateful: bool = False
    optimisations: Sequence[str] = ()
    notes: Sequence[str] = ()


class Misfit(UsageError):
    """The user's artifact is damaged, or is for other inputs or another machine."""
