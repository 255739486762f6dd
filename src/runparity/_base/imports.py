"""Importing users' Python files, and large libraries."""

import contextlib
import functools
import gc
import hashlib
import importlib.util
import sys
import traceback
import warnings
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from runparity._base.errors import UsageError, describe_exception


class _FreshLoader(SourceFileLoader):
    """Skips the bytecode cache, which misses an edit of equal length within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_file(path: Path) -> ModuleType:
    """Import a file once, under a name of its own: `torch.py` or two `cases.py` do no harm.

    The file can import its neighbours, relatively if its folder is a package.
    """
    path = path.resolve()
    is_package = path.name == "__init__.py"
    name = "_runparity_file_" + hashlib.sha256(bytes(path)).hexdigest()[:12]
    package_file = path.with_name("__init__.py")
    if not is_package and package_file.exists():
        name = f"{import_file(package_file).__name__}.{path.stem.replace('.', '_')}"
    if name in sys.modules:
        return sys.modules[name]
    neighbours = str(path.parents[is_package])
    if neighbours not in sys.path:
        sys.path.append(neighbours)
    spec = importlib.util.spec_from_file_location(name, path, loader=_FreshLoader(name, str(path)))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextlib.contextmanager
def long_lived_objects() -> Iterator[None]:
    """Imports make millions of objects that never die, which every collection would scan."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@functools.cache
def import_export() -> None:
    """Load torch with what torch.export imports on first use."""
    import_torch()
    with long_lived_objects():
        from runparity._base.torch_internals import import_exporter

        import_exporter()


@functools.cache
def import_torch() -> None:
    with long_lived_objects():
        import torch
    # Each copy of a program repeats this, and no user can act on it.
    warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)`", FutureWarning)
    # So does each export of an LSTM or GRU, about a list that PyTorch itself keeps.
    warnings.filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights", UserWarning)
    # One thread gives the same reference under any -n, and leaves the cores to the others.
    torch.set_num_threads(1)


def explain_import_error(place: object, error: BaseException) -> str:
    """Name the file and line at which an import failed, and the cure."""
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) == Path(str(place)).resolve()
    ]
    problem, cure = describe_exception(error).partition("\n")[0], "Correct that line."
    if isinstance(error, SyntaxError) and not lines:
        lines, problem = [error.lineno], f"SyntaxError: {error.msg}"
    elif isinstance(error, ModuleNotFoundError):
        cure = "Install that package, or correct the import."
    where = f"{place}, line {lines[-1]}" if lines else str(place)
    if isinstance(error, UsageError):
        return f"{where}: {error}"
    return f"{where} does not import: {problem.rstrip('.')}. {cure}"
