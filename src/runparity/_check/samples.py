"""What --inputs names, one sample at a time: files, folders, and functions that yield batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runparity._api.cases import bytes_of
from runparity._base.errors import UsageError, describe_exception
from runparity._base.text import counted
from runparity._base.torch_internals import pytree
from runparity._check import from_function
from runparity._check.folders import list_folder
from runparity._check.media import MEDIA_SUFFIXES
from runparity._check.model import Model, Sample, Tensors
from runparity._check.source import Source, function_in
from runparity._check.tensor_files import TENSOR_SUFFIXES, read_tensors, tensor_of
from runparity._check.text_files import describes_data

_MOST_NAMED = 8


class Samples:
    """Each pass reads them again. After the first, the model's notes say what was read."""

    def __init__(self, inputs: Sequence[str | Source], model: Model) -> None:
        self._model = model
        self._sources: list[tuple[str, Path] | Source] = []
        for given in inputs:
            function = given if isinstance(given, Source) else function_in(str(given))
            self._sources += [function] if function else self._files(Path(str(given)))
        files = [source[1] for source in self._sources if not isinstance(source, Source)]
        media = [file for file in files if file.suffix.lower() not in TENSOR_SUFFIXES]
        self._read_media = model.media.reader(media) if media and model.media else None

    def __iter__(self) -> Iterator[Sample]:
        files = count = 0
        totals: list[str] = []
        remarked: dict[str, list[str]] = defaultdict(list)
        for source in self._sources:
            if isinstance(source, Source):
                rows = []
                for sample in _batches(source, self._model):
                    rows.append(sample.rows)
                    yield sample
                totals.append(_total_of_batches(source, rows))
                continue
            files += 1
            for sample in self._read(*source):
                count += 1
                for remark in sample.remarks:
                    remarked[remark].append(sample.name)
                yield sample
        if files:
            totals.insert(0, f"read {counted(count, 'sample')} from {counted(files, 'file')}")
        self._model.notes[:] = dict.fromkeys([*totals, *self._model.notes])
        for remark, names in remarked.items():
            self._model.note(f"{remark}: {_some(names, 'sample')}")

    def _read(self, name: str, file: Path) -> Iterable[Sample]:
        if self._read_media and file.suffix.lower() not in TENSOR_SUFFIXES:
            return self._read_media(name, file)
        return [Sample(name, str(file), read_tensors(file))]

    def _files(self, path: Path) -> list[tuple[str, Path]]:
        if not path.exists():
            raise UsageError(f"there is no file or folder {path} for --inputs. Check the path.")
        if not path.is_dir():
            return [(path.stem, file) for file in self._readable(path, [path])]
        listing = list_folder(path)
        readable = self._readable(path, listing.files)
        if not (files := [file for file in readable if not describes_data(file)]):
            raise UsageError(
                f"{path} holds only files that seem to describe data, such as {readable[0].name}. "
                "If one holds samples, give that file as --inputs."
            )
        left_out = [
            ("of a type that the model does not take", "file", {*listing.files} - {*readable}),
            ("named like a README or a list of labels", "file", {*readable} - {*files}),
            ("hidden", "item", listing.hidden),
            ("a loop, or a second way to a folder", "link", listing.repeats),
        ]
        for reason, noun, paths in left_out:
            if names := sorted(each.relative_to(path).as_posix() for each in paths):
                self._model.note(f"left out of {path.name}, as {reason}: {_some(names, noun)}")
        return [(file.relative_to(path).with_suffix("").as_posix(), file) for file in files]

    def _readable(self, path: Path, found: Sequence[Path]) -> list[Path]:
        media = self._model.media
        suffixes = (*TENSOR_SUFFIXES, *(media.suffixes if media else ()))
        if files := [file for file in found if file.suffix.lower() in suffixes]:
            return files
        problem = f"and {path} holds none" if path.is_dir() else f"not {path.name}"
        if not media and any(file.suffix.lower() in MEDIA_SUFFIXES for file in found):
            problem += ". Only hf:NAME has a processor: give FILE.py:function, which yields tensors"
        raise UsageError(
            f"for this model --inputs takes {', '.join(suffixes[:-1])} or {suffixes[-1]}, "
            f"{problem}."
        )


def _some(names: Sequence[str], noun: str) -> str:
    """One of each suffix, so that a README does not stand for images that were left out."""
    shown = list({Path(name).suffix.lower(): name for name in reversed(names)}.values())
    listed = ", ".join(sorted(shown)[:_MOST_NAMED])
    return (
        f"the {noun} {listed}"
        if len(names) == 1
        else f"{counted(len(names), noun)}, such as {listed}"
    )


def _total_of_batches(source: Source, rows: Sequence[int]) -> str:
    function = str(replace(source, place=Path(source.place).name))
    if not rows:
        raise UsageError(f"{function} gives no sample. Let it yield at least one batch.")
    size = f", each a batch, with {counted(sum(rows), 'row')} in all" if all(rows) else ""
    return f"read {counted(len(rows), 'sample')} from {function}{size}"


def _batches(source: Source, model: Model) -> Iterator[Sample]:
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
        if getattr(batches, "drop_last", False):
            model.note(f"{source.function} has drop_last=True, so it omits a short last batch")
        for number, batch in enumerate(batches):
            place = f"batch {number} of {source.function}"
            tensors = _named(batch, place, model)
            yield Sample(f"{source.function}_{number}", place, tensors, is_batch=True)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{source} fails: {describe_exception(error)}") from None


def _named(batch: Any, place: str, model: Model) -> Tensors:
    """What is no array, such as a list of file names, is left out."""
    if not isinstance(batch, Mapping):
        # Nested tensors go in order too. A list of anything else stays one item.
        listed = pytree.tree_leaves(batch, lambda part: part is not batch and not bytes_of(part))
        batch = {f"arr_{index}": value for index, value in enumerate(listed)}
    tensors = {}
    for key, value in batch.items():
        name = str(key)
        if isinstance(value, torch.Tensor):
            tensors[name] = value.detach()
        elif isinstance(value, np.ndarray):
            tensors[name] = tensor_of(place, name, value)
        elif isinstance(value, list) and any(slot.name == name for slot in model.slots or ()):
            raise UsageError(f"{place}: the input {name} is a list. Yield it as a tensor.")
        else:
            item = name.replace("arr_", "item ")
            model.note(f"{item} of each batch is no tensor, and was left out")
    if not tensors:
        raise UsageError(f"{place} holds no tensor. Yield tensors or NumPy arrays.")
    return tensors
