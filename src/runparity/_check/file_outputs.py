"""Leaves out those of a model's outputs that its files do not give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from runparity._api.cases import Case
from runparity._base.errors import UsageError
from runparity._cases.export import inference
from runparity._cases.flatten import Arguments, Flat, named_tensors
from runparity._cases.instances import fresh_copy
from runparity._files.connection import paired_outputs, refusing
from runparity._files.links import port_of
from runparity._workers.specs import Found


class _Selected(torch.nn.Module):
    def __init__(self, model: Callable[..., Any], kept: dict[str, int]) -> None:
        super().__init__()
        self.model, self.kept = model, kept

    def forward(self, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
        outputs = named_tensors(self.model(*args, **kwargs))
        return {name: outputs[index][1] for name, index in self.kept.items()}


def with_outputs_of(files: Sequence[Found], case: Case) -> Case:
    """Only those that all the files give are compared. The case itself is changed."""
    told = [found for found in files if found.outputs]
    arguments = Arguments(case.example.calls[0])
    if not told or (outputs := _outputs(case, arguments)) is None:
        return case
    names = arguments.output_names
    if len(names) != len(outputs):
        return case
    own = [port_of(name, t.dtype, t.shape) for name, t in zip(names, outputs, strict=True)]
    lacking: set[int] = set()
    for found in told:
        with refusing(found):
            lacking |= {*paired_outputs(found, own, case.provenance, any_size=True).unused}
    if not lacking:
        return case
    titles = [name or f"output{index}" for index, name in enumerate(names)]
    if not (kept := {title: n for n, title in enumerate(titles) if n not in lacking}):
        raise UsageError("the files have no output in common. Check each by itself.")
    provenance, inputs = case.provenance, arguments.names(case.module)
    wraps = f"model.{provenance.wraps}".rstrip(".")
    case.provenance = replace(provenance, wraps=wraps, inputs=provenance.inputs or inputs)
    case.module = _Selected(case.module, kept)
    case.unquantised = case.unquantised and _Selected(case.unquantised, kept)
    left_out = ", ".join(titles[index] for index in sorted(lacking)[:3])
    more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
    case.notes = [*case.notes, f"not compared, as the file does not give it: {left_out}{more}"]
    return case


def _outputs(case: Case, arguments: Arguments) -> Sequence[torch.Tensor] | None:
    """None if the model fails, which the engine will then explain."""
    module = fresh_copy(Flat(case.module, arguments))
    call = arguments.flatten(case.example, dynamic=True).calls[0]
    try:
        with inference():
            outputs: Sequence[torch.Tensor] = module(*call)
    except Exception:
        return None
    return outputs
