"""Takes a user's own code to a process that cannot import it."""

import sys
import sysconfig
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from runparity._base.torch_internals import operator_at, operator_path


def save_code(value: object, path: Path) -> None:
    """Write a module with its code. Its tensors keep their strides, and what memory they share."""
    # Not at the top: a runner's own Python need not have it, unless it takes modules.
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: object) -> Any:
            if place := operator_path(obj):
                return operator_at, (place,)
            # Such as `torch.ops`. cloudpickle knows only plain modules.
            if isinstance(obj, ModuleType) and type(obj) is not ModuleType:
                return import_module, (obj.__name__,)
            # Dynamo would import the module that a function's globals name, so they name none.
            if isinstance(obj, FunctionType):
                package = {"__package__": obj.__globals__.get("__package__")}
                self.globals_ref.setdefault(id(obj.__globals__), package)
            return super().reducer_override(obj)

    # A worker cannot import a test's module or a notebook, nor whatever they put on the path.
    installed = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        is_own = file and not file.startswith(installed) and "site-packages" not in file
        if is_own and module.__name__ == name and name.partition(".")[0] != "runparity":
            cloudpickle.register_pickle_by_value(module)
    torch.save(value, path, SimpleNamespace(__name__="cloudpickle", Pickler=Pickler))


def load_code(path: Path, device: str | None = None) -> Any:
    """Read what `save_code` wrote. That runs its code."""
    return torch.load(path, device, weights_only=False)
