"""Helpers for adapters. The built-in runners use only these and the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runparity._base.dtypes import spell_dtype
from runparity._base.emulation import command_emulator, machine_emulator
from runparity.kit._dataflow import dependent_outputs
from runparity.kit._diagnostics import watch_stderr
from runparity.kit._failures import (
    DECLINES,
    ToolchainError,
    explained,
    failure,
    label,
    labels_in,
    origins,
)
from runparity.kit._options import flag_list, one_of, thread_count
from runparity.kit._surroundings import compiler_version, npm_folder, variables

if TYPE_CHECKING:
    from runparity._base.pickling import load_code, save_code
    from runparity.kit import programs, torch_internals
    from runparity.kit._arrays import from_bytes, from_numpy, to_numpy, write_back
    from runparity.kit._grids import grid_for
    from runparity.kit._instances import array_instance, restored
    from runparity.kit._onnx import OnnxModel, export_onnx, warm_up_onnx
    from runparity.kit._traces import Trace

__all__ = [
    "DECLINES",
    "OnnxModel",
    "ToolchainError",
    "Trace",
    "array_instance",
    "command_emulator",
    "compiler_version",
    "dependent_outputs",
    "explained",
    "export_onnx",
    "failure",
    "flag_list",
    "from_bytes",
    "from_numpy",
    "grid_for",
    "label",
    "labels_in",
    "load_code",
    "machine_emulator",
    "npm_folder",
    "one_of",
    "origins",
    "programs",
    "restored",
    "save_code",
    "spell_dtype",
    "thread_count",
    "to_numpy",
    "torch_internals",
    "variables",
    "warm_up_onnx",
    "watch_stderr",
    "write_back",
]

# These import torch, so they load on first use.
_LAZY = {
    "Trace": "kit._traces",
    "grid_for": "kit._grids",
    **dict.fromkeys(("from_bytes", "from_numpy", "to_numpy", "write_back"), "kit._arrays"),
    **dict.fromkeys(("array_instance", "restored"), "kit._instances"),
    **dict.fromkeys(("OnnxModel", "export_onnx", "warm_up_onnx"), "kit._onnx"),
    **dict.fromkeys(("load_code", "save_code"), "_base.pickling"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("programs", "torch_internals"):
            return import_module(f"{__name__}.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"runparity.{_LAZY[name]}"), name)
