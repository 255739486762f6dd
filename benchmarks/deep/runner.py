"""A runner that executes a program as whichever variant was chosen last."""

import functools
import pickle
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import torch
from torch.export import ExportedProgram

from runparity import Runner
from runparity._service.programs import content_digest

from . import first_variants, second_variants, third_variants
from .variant import Variant

_AUTHORS = {"first": first_variants, "second": second_variants, "third": third_variants}
AUTHOR = {variant: name for name, own in _AUTHORS.items() for variant in own.VARIANTS}
VARIANTS = {variant.name: variant for variant in AUTHOR}
HONEST = [variant for variant in AUTHOR if variant.is_honest]
_CHOICE = "choice.pickle"
_POINTER = "program.txt"

_read = functools.cache(torch.export.load)


def choose(store: Path, variant: type[Variant], only: Hashable | None) -> None:
    """Not an option of the runner, since each set of options has its own workers and compiles."""
    (store / _CHOICE).write_bytes(pickle.dumps((variant.name, only)))


class Varied(Runner):
    """Programs stay in the folder `store`, so that the cache copies no weights."""

    name = "variant"

    def __init__(self, store: str) -> None:
        self.store = Path(store)

    def cache_key(self) -> object:
        return {}

    def compile(self, program: ExportedProgram, folder: Path) -> None:
        name = f"{content_digest(program)}.pt2"
        program.example_inputs = None
        torch.export.save(program, self.store / name)
        (folder / _POINTER).write_text(name)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        # All at once, since a worker that grows from one cell to the next is replaced.
        programs = {file.name: _read(file) for file in self.store.glob("*.pt2")}
        name, only = pickle.loads((self.store / _CHOICE).read_bytes())
        return VARIANTS[name](programs[(folder / _POINTER).read_text()], only)
