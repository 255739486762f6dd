"""An exported program on its way to a worker."""

from __future__ import annotations

import functools
import io
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.errors import describe_exception
from runparity._base.tensors import digest_of
from runparity._base.torch_internals import QUANTISED_OPERATORS, is_traceable_wrapper_subclass
from runparity._cases.programs import graph_facts, operators, state_of
from runparity._engine.attempt import Failure
from runparity._engine.job import Job
from runparity._engine.pool import Pool
from runparity._worker.fingerprint import installed_contents
from runparity._worker.reexport import write_source
from runparity._worker.registration import address_of

_TORCH_NAMESPACES = {"aten", "prim", "prims", "higher_order"}
_TORCH_MODULES = {"quantized_decomposed": QUANTISED_OPERATORS}


class Parcel:
    """Made and saved only when a compile needs it. Without a digest it is never cached."""

    def __init__(self, make: Callable[[], ExportedProgram], digest: str | None) -> None:
        self.make, self.digest = make, digest
        self._without: list[str] = []
        # What a worker needs to register the operators, if torch does not bring them all.
        self.registration: dict[str, Any] | None = None
        # What a worker with another torch needs to export the case again.
        self._case: dict[str, Any] | None = None
        self._path: Path | None = None
        self._source: dict[str, Any] | None = None

    @classmethod
    def of(cls, exported: ExportedProgram, job: Job, is_strict: bool = False) -> Parcel:
        custom = [op for op in operators(exported) if op.namespace not in _TORCH_NAMESPACES]
        libraries = sorted({op.namespace for op in custom})
        state = state_of(exported)
        subclasses = {type(t).__module__ for t in state if is_traceable_wrapper_subclass(t)}
        libraries += sorted({name.partition(".")[0] for name in subclasses})
        identities = [_identity(name) for name in libraries if name not in _TORCH_MODULES]
        facts = [torch.__version__, *identities, *graph_facts(exported), *job.without]
        parcel = cls(lambda: exported, None if None in identities else digest_of([*facts, *state]))
        parcel._without = list(job.without)
        address = job.origin and address_of(job.origin)
        if address and job.is_original:
            parcel._case = {**address, "strict": is_strict}
        if libraries:
            parcel.registration = {
                "imports": [_TORCH_MODULES.get(name, name) for name in libraries]
                + ([address["module"]] if address and not parcel.digest else []),
                "operators": list(map(str, custom)),
                "case": address,
            }
        return parcel

    def request(self, pool: Pool, has_other_torch: bool) -> dict[str, Any]:
        """The arguments with which a worker gets a private copy."""
        try:
            if self._path is None or not self._path.exists():
                self._path, self._source = _save(self.make, pool.make_folder()), None
            if has_other_torch and self._case and self._source is None:
                tensors = write_source(self.make(), self._path.with_name("tensors"))
                self._source = {**self._case, **tensors}
        except OSError as error:
            raise Failure("incomplete", f"the program was not saved: {error}") from error
        source = self._source if has_other_torch else None
        return {"program": str(self._path), "source": source, "without": self._without}

    def discard(self) -> None:
        if self._path is not None:
            shutil.rmtree(self._path.parent, ignore_errors=True)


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


def _save(make: Callable[[], ExportedProgram], folder: Path) -> Path:
    path = folder / "program.pt2"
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
