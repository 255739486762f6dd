"""Exporting a case again under another torch, with the host's inputs and weights."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.errors import HarnessFault, describe_exception
from runparity._base.tensors import decode, dense, encode
from runparity._cases.export import export
from runparity._cases.flatten import Arguments
from runparity._cases.programs import state_of
from runparity._worker.origins import torch_version
from runparity._worker.registration import build_at


def write_source(program: ExportedProgram, file: Path) -> dict[str, Any]:
    """On the host: save the tensors in a form that any torch reads."""
    inputs = program.example_inputs[0]
    layouts, blobs = encode([dense(t) for t in [*inputs, *_plain(state_of(program))]])
    with file.open("wb") as stream:
        stream.writelines(blobs)
    return {
        "torch": torch_version(),
        "file": str(file),
        "layouts": layouts,
        "sizes": [blob.nbytes for blob in blobs],
        "inputs": len(inputs),
    }


def export_again(source: dict[str, Any]) -> ExportedProgram | None:
    """None for a case that no file declares, since a program made it."""
    try:
        if (case := build_at(source)) is None:
            return None
        with open(source["file"], "rb") as stream:
            blobs = [bytearray(stream.read(size)) for size in source["sizes"]]
        tensors = decode(source["layouts"], blobs)
        arguments = Arguments(case.example.calls[0])
        example = tuple(tensors[: source["inputs"]])
        program = export(case, arguments, example, strict=source["strict"])
    except Exception as error:
        problem = describe_exception(error)
        raise HarnessFault(f"torch {torch_version()} cannot export the case: {problem}") from error
    _set_weights(program, tensors[source["inputs"] :])
    return program


def _set_weights(program: ExportedProgram, weights: list[torch.Tensor]) -> None:
    """Another torch may draw other numbers from the same seed."""
    own = list(_plain(state_of(program)))
    if [(t.dtype, t.shape) for t in own] != [(t.dtype, t.shape) for t in weights]:
        raise HarnessFault(
            f"under torch {torch_version()} the case has weights or constants of other shapes, "
            "so it cannot be given the same ones."
        )
    for tensor, weight in zip(own, weights, strict=True):
        tensor.data = weight


def _plain(tensors: Iterable[Any]) -> Iterator[torch.Tensor]:
    """A quantised weight is a wrapper round plain tensors."""
    for tensor in tensors:
        if hasattr(tensor, "__tensor_flatten__"):
            yield from _plain(getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        else:
            yield tensor
