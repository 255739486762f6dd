"""The case of a checked model. The file that `runparity check` leaves in a run calls `declare`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from runparity._api.answers import OWN_MODEL
from runparity._api.artifacts import Port
from runparity._api.cases import Case, CaseDefinition, Provenance, Vector, define_case
from runparity._api.records import Stamp
from runparity._base.errors import UsageError
from runparity._cases.building import Stream
from runparity._cases.flatten import Arguments
from runparity._check import from_function, from_hub, from_program, generation
from runparity._check.file_outputs import with_outputs_of
from runparity._check.file_samples import FileSamples
from runparity._check.inputs import vectors_from
from runparity._check.model import Model
from runparity._check.request import Request
from runparity._check.samples import Samples
from runparity._check.source import parse_source
from runparity._workers.specs import Found


def declare(model: str, *, dtypes: Sequence[str], **options: Any) -> CaseDefinition:
    """`options` are those of `Request`."""
    return definition_of(Request(parse_source(model), **_upgraded(options)), dtypes)


def definition_of(
    request: Request, dtypes: Sequence[str], on_load: Callable[[Model], None] = lambda model: None
) -> CaseDefinition:
    source = request.source
    # Now, since a worker imports the file to learn the operators that the model registers.
    location = ""
    if source.kind == "function":
        from_function.import_seeded(source)
        code = getattr(from_function.find(source), "__code__", None)
        location = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
    elif source.kind == "program":
        from_program.import_providers(Path(source.place))

    def build(dtype: torch.dtype | None = None, part: str = "") -> Case:
        on_load(model := load_model(request, dtype, part))
        return case_of(model, request, part)

    name = source.name + ".generate" * bool(request.generate)
    rows = {part: {"part": part} for part in request.parts} or None
    return define_case(
        build, name, dtypes, rows, [OWN_MODEL], is_one_of_many=True, location=location
    )


def load_model(request: Request, dtype: torch.dtype | None, part: str = "") -> Model:
    source, files = request.source, request.files_of(part)
    if source.kind in ("function", "held"):
        return from_function.load(source, dtype, files[0].method if files else "")
    if source.kind == "program":
        return from_program.load(Path(source.place), dtype)
    if request.generate:
        return generation.load(request, dtype, part)
    left_out = [name for name, own in request.mapping.items() if not own]
    return from_hub.load(source.place, dtype, files, left_out)


def case_of(model: Model, request: Request, part: str = "") -> Case:
    files = request.files_of(part)
    gates = [*model.settings.get("require", ()), *(request.require if model.has_gates else ())]
    task = model.settings.get("task") or "any"
    addresses = [found.address for found in files] if part else []
    own = model.settings.get("provenance", Provenance())
    is_drawn = request.source.kind == "hub" and not (request.inputs or request.prompt)
    numbers = Arguments(model.examples[0].calls[0]).numbers(model.module) if model.examples else []
    own = replace(own, is_drawn=is_drawn, keep=request.keep, numbers=numbers)
    provenance = replace(own, is_eager=bool(files), files=addresses, mapping=request.mapping)
    settings = {**model.settings, "task": task, "require": gates, "notes": model.notes}
    settings["provenance"] = provenance
    is_read = bool(request.inputs and not request.generate)
    if not (is_read or model.examples):
        names = ", ".join(map(str, model.slots or [])) or "its inputs"
        raise UsageError(
            f"the model comes without inputs. Give --inputs, a file that holds {names}, or "
            "return (module, inputs)."
        )
    samples = Samples(request.inputs, model) if is_read else None
    is_example = is_drawn or not (is_read or model.examples[1:])
    fit = FileSamples(model, files, provenance, is_example=is_example)

    def make() -> Iterable[Vector]:
        given = model.stream or model.examples
        vectors = vectors_from(samples, model, request.batch, files) if samples else given
        return fit(vectors) if files else vectors

    case = Case(model.module, make(), **settings)
    if is_read and not isinstance(case.vectors, list):
        # A further pass then reads the samples again, and not the model.
        case.vectors = Stream(make)
    return case if provenance.is_step else with_outputs_of(files, case)


def _upgraded(options: dict[str, Any]) -> dict[str, Any]:
    """A run of release 0.1.0 has only its first file's inputs and its count of outputs, `like`."""
    if like := options.pop("like", None):
        inputs = [Port(name, None, shape) for name, shape in like["inputs"]]
        stamp = Stamp(path="the file", sha256="", size=0)
        found = Found(files=[stamp], inputs=inputs, outputs=[Port()] * like["outputs"] or None)
        options["files"] = [found.as_described()]
    return options
