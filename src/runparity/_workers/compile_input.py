"""An exported program on its way to a worker."""

from __future__ import annotations

import contextlib
import functools
import io
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.errors import describe_exception
from runparity._base.tensors import digest_of
from runparity._base.torch_internals import QUANTISED_OPERATORS, is_traceable_wrapper_subclass
from runparity._cases.programs import operators, state_of
from runparity._workers.attempt import Failure
from runparity._engine.job import Job
from runparity._workers.pool import Pool
from runparity._service.fingerprint import installed_contents
from runparity._service.programs import content_digest, write_tensors
from runparity._service.registration import address_of

_TORCH_NAMESPACES = {"aten", "prim", "prims", "higher_order"}
_TORCH_MODULES = {"quantized_decomposed": QUANTISED_OPERATORS}


class Parcel:
    """Made and saved only when a compile needs it. Without a digest it is never cached."""

    def __init__(self, make: Callable[[], ExportedProgram], digest: str | None) -> None:
        self.make, self.digest = make, digest
        self.without: list[str] = []
        # What a worker needs to register the operators, if torch does not bring them all.
        self.registration: dict[str, Any] | None = None
        # What a worker needs to export the case itself.
        self.source: dict[str, Any] | None = None
        # Whether the toolchain is to get the program just as torch.export.load gives it.
        self.is_reloaded = False
        self._folder: Path | None = None
        self._tensors: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, exported: ExportedProgram, job: Job, how: dict[str, Any], *, is_reloaded: bool
    ) -> Parcel:
        """`how` has the facts of the export that a worker cannot find by itself."""
        custom = [op for op in operators(exported) if op.namespace not in _TORCH_NAMESPACES]
        libraries = sorted({op.namespace for op in custom})
        state = state_of(exported)
        subclasses = {type(t).__module__ for t in state if is_traceable_wrapper_subclass(t)}
        libraries += sorted({name.partition(".")[0] for name in subclasses})
        identities = [_identity(name) for name in libraries if name not in _TORCH_MODULES]
        content = content_digest(exported)
        facts = [torch.__version__, *identities, content, job.is_original, is_reloaded, job.without]
        parcel = cls(lambda: exported, None if None in identities else digest_of(facts))
        parcel.without, parcel.is_reloaded = list(job.without), is_reloaded
        address = job.origin and address_of(job.origin)
        if address and job.is_original and not is_reloaded:
            parcel.source = {**address, **how, "digest": content}
        if libraries:
            parcel.registration = {
                "imports": [_TORCH_MODULES.get(name, name) for name in libraries]
                + ([address["module"]] if address and not parcel.digest else []),
                "operators": list(map(str, custom)),
                "case": address,
            }
        return parcel

    def saved(self, pool: Pool) -> Path:
        with self._writing(pool) as folder:
            path = folder / "program.pt2"
            return path if path.exists() else _save(self.make, path)

    def tensors(self, pool: Pool) -> dict[str, Any]:
        """For a worker with another torch."""
        with self._writing(pool) as folder:
            self._tensors = self._tensors or write_tensors(self.make(), folder / "tensors")
        return self._tensors

    @contextlib.contextmanager
    def _writing(self, pool: Pool) -> Iterator[Path]:
        try:
            if self._folder is None or not self._folder.exists():
                self._folder, self._tensors = pool.make_folder(), None
            yield self._folder
        except (OSError, Failure) as error:
            self.discard()
            if isinstance(error, Failure):
                raise
            raise Failure("incomplete", f"the program was not saved: {error}") from error

    def discard(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)


class _File(io.FileIO):
    """torch aborts the process if a write fails, so the error is held back until it is done."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)


def _save(make: Callable[[], ExportedProgram], path: Path) -> Path:
    with _File(path, "w") as file:
        try:
            torch.export.save(make(), file)
        except Exception as error:
            message = f"torch.export.save fails: {describe_exception(error)}"
            raise Failure("invalid", message, "export") from error
    if file.error:
        raise file.error
    return path


@functools.cache
def _identity(library: str) -> str | None:
    contents = installed_contents(library)
    return contents and digest_of([contents])
