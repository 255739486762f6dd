"""Reads the files of --inputs. Nothing is unpickled."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from runparity._base.errors import UsageError, describe_exception
from runparity._base.sizes import format_size
from runparity._check.model import Tensors

MAX_INPUT_BYTES = 2**30
_WRITERS = {".npz": "numpy.savez", ".npy": "numpy.save", ".safetensors": "safetensors' save_file"}
TENSOR_SUFFIXES = tuple(_WRITERS)
# What numpy.savez calls the arrays that it gets without names.
_UNNAMED = re.compile(r"arr_\d+")


def read_tensors(path: Path) -> Tensors:
    suffix = path.suffix.lower()
    _require_small(path, path.stat().st_size)
    try:
        tensors = load_file(path) if suffix == ".safetensors" else _read_arrays(path)
    except UsageError:
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            problem = "it holds no plain arrays, and nothing is unpickled"
        else:
            problem = f"it is cut off or damaged ({describe_exception(error)})"
        raise UsageError(
            f"cannot read {path}: {problem}. Expected a whole {suffix} file of numbers, as "
            f"{_WRITERS[suffix]} writes it."
        ) from None
    if not tensors:
        raise UsageError(f"{path} holds no tensor. Save the model's inputs in it, by name.")
    return tensors


def are_unnamed(tensors: Tensors) -> bool:
    return all(map(_UNNAMED.fullmatch, tensors))


def _read_arrays(path: Path) -> Tensors:
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        # Mapped, so that a header cannot claim more memory than the file has bytes.
        array = np.load(path, mmap_mode="r")
        if array.offset + array.nbytes < path.stat().st_size:
            raise UsageError(f"{path} holds more than one array. Save each in a file of its own.")
        return {"arr_0": tensor_of(path, "its array", array)}
    with zipfile.ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path) as arrays:
        return {name: tensor_of(path, name, arrays[name]) for name in arrays.files}


def tensor_of(path: Path | str, name: str, array: Any) -> torch.Tensor:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufc":
        raise UsageError(
            f"{path}: {name} is {getattr(array, 'dtype', 'no array')}, and inputs are numbers. "
            "Tokenise text first, and save bfloat16 as .safetensors."
        )
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def _require_small(path: Path, size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise UsageError(
            f"{path} holds {format_size(size)}, and the limit is {format_size(MAX_INPUT_BYTES)}. "
            "Give a smaller batch."
        )
