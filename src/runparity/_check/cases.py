"""The case of a checked model. The file that `runparity check` leaves in a run calls `declare`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from runparity._api.cases import Case, CaseDefinition, define_case
from runparity._base.errors import UsageError
from runparity._cases.building import Stream
from runparity._check import from_function, from_hub, from_program, generation
from runparity._check.inputs import vectors_from
from runparity._check.model import Model
from runparity._check.request import Request
from runparity._check.samples import Samples
from runparity._check.source import parse_source


def declare(model: str, *, dtypes: Sequence[str], **options: Any) -> CaseDefinition:
    """`options` are those of `Request`."""
    source = parse_source(model)
    request = Request(source, **options)
    # Now, since a worker imports the file to learn the operators that the model registers.
    location = ""
    if source.kind == "function":
        from_function.import_seeded(source)
        code = getattr(from_function.find(source), "__code__", None)
        location = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
    elif source.kind == "program":
        from_program.import_providers(Path(source.place))

    def build(dtype: torch.dtype | None = None, part: str = "") -> Case:
        return case_of(load_model(request, dtype, part), request)

    name = source.name + ".generate" * bool(request.generate)
    rows = {part: {"part": part} for part in request.parts} or None
    return define_case(
        build, name, dtypes, rows, ["own-model"], is_one_of_many=True, location=location
    )


def load_model(request: Request, dtype: torch.dtype | None, part: str = "") -> Model:
    source = request.source
    if source.kind == "function":
        return from_function.load(source, dtype)
    if source.kind == "program":
        return from_program.load(Path(source.place), dtype)
    if request.generate:
        return generation.load(request, dtype, part)
    return from_hub.load(source.place, dtype, request.like)


def case_of(model: Model, request: Request) -> Case:
    gates = [*model.settings.get("require", ()), *(request.require if model.has_gates else ())]
    task = model.settings.get("task") or "any"
    settings = {**model.settings, "task": task, "require": gates, "notes": model.notes}
    if request.inputs and not request.generate:
        make = functools.partial(vectors_from, Samples(request.inputs, model), model, request.batch)
        case = Case(model.module, make(), **settings)
        if not isinstance(case.vectors, list):
            # A further pass then reads the samples again, and not the model.
            case.vectors = Stream(make)
        return case
    if not model.examples:
        names = ", ".join(map(str, model.slots or [])) or "its inputs"
        raise UsageError(
            f"the model comes without inputs. Give --inputs, a file that holds {names}, or "
            "return (module, inputs)."
        )
    return Case(model.module, model.stream or model.examples, **settings)
