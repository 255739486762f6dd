"""An exported program, in the forms in which it can reach a worker."""

from __future__ import annotations

import contextlib
import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.errors import describe_exception
from runparity._base.pickling import save_code
from runparity._service.programs import write_tensors
from runparity._workers.attempt import Failure
from runparity._workers.pool import Pool


@dataclass(eq=False)
class CompileInput:
    """Made and saved only when a compile needs it. Without a digest it is never cached."""

    make: Callable[[], ExportedProgram]
    digest: str | None
    # The passes that the runner is to leave out.
    without: Sequence[str] = ()
    # What a worker needs to register the operators, if torch does not bring them all.
    registration: dict[str, Any] | None = None
    # What a worker needs to export the program itself.
    source: dict[str, Any] | None = None
    # Whether the toolchain is to get the program just as torch.export.load gives it.
    is_reloaded: bool = False
    # For the runners that take that in place of the program.
    module: Callable[[], torch.nn.Module] | None = None
    _folder: Path | None = field(default=None, init=False)
    _tensors: dict[str, Any] | None = field(default=None, init=False)

    def saved(self, pool: Pool) -> Path:
        with self._writing(pool) as folder:
            path = folder / "program.pt2"
            return path if path.exists() else _save(self.make, path)

    def saved_module(self, pool: Pool) -> Path:
        assert self.module is not None
        with self._writing(pool) as folder:
            path = folder / "module.pt"
            return path if path.exists() else _save_module(self.module(), path)

    def tensors(self, pool: Pool) -> dict[str, Any]:
        """For a worker with another torch."""
        with self._writing(pool) as folder:
            self._tensors = self._tensors or write_tensors(self.make(), folder / "tensors")
        return self._tensors

    def discard(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextlib.contextmanager
    def _writing(self, pool: Pool) -> Iterator[Path]:
        try:
            if self._folder is None or not self._folder.exists():
                self._folder, self._tensors = pool.make_folder(), None
            yield self._folder
        except OSError as error:
            self.discard()
            raise Failure("incomplete", f"the program was not saved: {error}") from error
        except Failure:
            self.discard()
            raise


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
    program = make()
    with _File(path, "w") as file:
        try:
            torch.export.save(program, file)
        except Exception as error:
            message = f"torch.export.save fails: {describe_exception(error)}"
            raise Failure("invalid", message, "export") from error
    if file.error:
        raise file.error
    return path


def _save_module(module: torch.nn.Module, path: Path) -> Path:
    try:
        save_code(module, path)
    except OSError:
        raise
    except Exception as error:  # Pickling refuses with errors of every type.
        message = f"this runner needs the module, and that cannot be pickled: {error}"
        raise Failure("invalid", message, "export") from error
    return path
