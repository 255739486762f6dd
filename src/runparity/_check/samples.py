"""What --inputs names, one sample at a time: files, folders, and functions that yield batches."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runparity._base.errors import UsageError, describe_exception
from runparity._base.text import counted
from runparity._check import from_function
from runparity._check.media import MEDIA_SUFFIXES
from runparity._check.model import Model, Sample, Tensors
from runparity._check.source import Source, function_in
from runparity._check.tensor_files import TENSOR_SUFFIXES, read_tensors, tensor_of

MAX_SAMPLES = 100_000
TOO_MANY = f"--inputs gives over {MAX_SAMPLES:,} samples, which is the limit. Give a part of them."


class Samples:
    """Each pass reads them again."""

    def __init__(self, inputs: Sequence[str], model: Model) -> None:
        self._model = model
        self._sources: list[tuple[str, Path] | Source] = []
        for written in map(str, inputs):
            function = function_in(written)
            self._sources += [function] if function else self._files(Path(written))
        files = [source[1] for source in self._sources if not isinstance(source, Source)]
        media = [file for file in files if file.suffix.lower() not in TENSOR_SUFFIXES]
        self._read_media = model.media.reader(media) if media and model.media else None

    def __iter__(self) -> Iterator[Sample]:
        for source in self._sources:
            if isinstance(source, Source):
                yield from _batches(source)
            elif self._read_media and source[1].suffix.lower() not in TENSOR_SUFFIXES:
                yield from self._read_media(*source)
            else:
                yield Sample(source[0], str(source[1]), read_tensors(source[1]))

    def _files(self, path: Path) -> list[tuple[str, Path]]:
        media = self._model.media
        suffixes = (*TENSOR_SUFFIXES, *(media.suffixes if media else ()))
        if not path.exists():
            raise UsageError(f"there is no file or folder {path} for --inputs. Check the path.")
        found = _within(path) if path.is_dir() else [path]
        files = [file for file in found if file.suffix.lower() in suffixes]
        if not files:
            needs_processor = not media and any(f.suffix.lower() in MEDIA_SUFFIXES for f in found)
            raise UsageError(
                f"for this model --inputs takes {', '.join(suffixes[:-1])} or {suffixes[-1]}, "
                + (f"and {path} holds none." if path.is_dir() else f"not {path.name}.")
                + " Only hf:NAME has a processor: give FILE.py:function, which yields tensors."
                * needs_processor
            )
        if not path.is_dir():
            return [(path.stem, path)]
        if others := [file for file in found if file.suffix.lower() not in suffixes]:
            self._model.note(
                f"{counted(len(others), 'file')} of another type in {path.name} left out, such as "
                f"{others[0].name}"
            )
        return [(file.relative_to(path).with_suffix("").as_posix(), file) for file in files]


def _within(folder: Path) -> list[Path]:
    """Without hidden files, and in the order of their numbers: 2 comes before 10."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        if len(files) > MAX_SAMPLES:
            raise UsageError(TOO_MANY)
    return sorted(files, key=lambda f: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)), f))


def _batches(source: Source) -> Iterator[Sample]:
    # Seeded, so that one which draws or shuffles gives the same batches in each pass.
    from_function.import_seeded(source)
    from_function.seed()
    given = from_function.find(source)
    try:
        batches = given() if callable(given) else given
        if isinstance(batches, Mapping | torch.Tensor | np.ndarray | str) or not isinstance(
            batches, Iterable
        ):
            raise UsageError(
                f"{source.function} gives a {type(batches).__name__}. For --inputs, yield each "
                "batch, or return a list or a DataLoader."
            )
        for number, batch in enumerate(batches):
            place = f"batch {number} of {source.function}"
            yield Sample(f"{source.function}_{number}", place, _named(batch, place), is_batch=True)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{source} fails: {describe_exception(error)}") from None


def _named(batch: Any, place: str) -> Tensors:
    """What is no array, such as a list of file names, is left out."""
    if not isinstance(batch, Mapping):
        listed = batch if isinstance(batch, tuple | list) else [batch]
        batch = {f"arr_{index}": value for index, value in enumerate(listed)}
    tensors = {
        str(name): value.detach() if torch.is_tensor(value) else tensor_of(place, name, value)
        for name, value in batch.items()
        if isinstance(value, torch.Tensor | np.ndarray)
    }
    if not tensors:
        raise UsageError(f"{place} holds no tensor. Yield tensors or NumPy arrays.")
    return tensors
