"""Tries a model in PyTorch before any run is written, so that a wrong call costs nothing."""

import dataclasses
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import torch

from runparity._api.cases import Vector
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError, unknown
from runparity._base.torch_internals import pytree
from runparity._cases.export import without_dumps
from runparity._cases.flatten import FlatVector
from runparity._cases.programs import state_of
from runparity._check.cases import case_of
from runparity._check.model import Model, slot_of
from runparity._check.request import Request
from runparity._check.source import Source
from runparity._engine.job import Job
from runparity._engine.oracle import Outputs
from runparity._engine.subject import Subject
from runparity._files.connection import refusing, wiring_for
from runparity._judge.agreement import Meter
from runparity._judge.boxes import boxes_in
from runparity._workers.attempt import Failure
from runparity._workers.specs import Found

_EXPORT_CURE = (
    "Expected a model that torch.export.export can trace: no Python branch, loop or NumPy call "
    "that depends on a tensor's values. torch.export.draft_export lists the obstacles."
)
_CAST_CURE = (
    "--dtype cannot reach the weights that a plain function captures. Return a torch.nn.Module "
    "that holds them, or take a `dtype` argument and cast them."
)
_MAX_PROBLEM = 500
# Enough to show a wrong call. The run itself takes each sample to PyTorch.
_TRIED_SAMPLES = 8


def try_model(
    request: Request, part: str, job: Job, subject_of: Callable[[Job], Subject], loaded: list[Model]
) -> list[str]:
    """Return what to tell the user: what became of --inputs, and warnings.

    `loaded` holds the model once the job has been built.
    """
    source, dtype = request.source, job.dtype
    try:
        with without_dumps():
            subject = subject_of(job)
            _require_figures(subject)
            _require_fit(request, request.files_of(part), subject)
            vectors = (vector for group in subject.groups() for vector in group)
            tried = itertools.islice(vectors, _TRIED_SAMPLES)
            blank = [v.name for v in tried if _is_blank(_run_repeatably(subject, v, source))]
    except Failure as invalid:
        problem = invalid.message.removeprefix(f"{job.title}: ")
        if invalid.details and loaded:
            problem = _explain(problem, invalid, loaded[0], request)
        raise UsageError(problem) from None
    _require_cast(subject, loaded[0], source)
    more = f" So do {len(blank) - 1:,} more of the first samples." if blank[1:] else ""
    # The parts of a model read the same samples.
    is_first = part in ("", *request.parts[:1])
    notes = loaded[0].notes if request.inputs and is_first else []
    return [f"Inputs: {note}" for note in notes] + [
        f"Warning: in PyTorch, vector {name!r} gives no finite value in {dtype}, so a pass on it "
        f"proves little.{more} Check the inputs, and whether they overflow the dtype."
        for name in blank[:1]
    ]


def _require_fit(request: Request, files: list[Found], subject: Subject) -> None:
    titles = set()
    for found in files:
        with refusing(found):
            wiring = wiring_for(found, subject)
        sides = wiring.inputs, wiring.outputs
        titles |= {side.title(place) for side in sides for place in range(len(side.ports))}
    for name in request.mapping.keys() - titles if len(files) == len(request.files) else ():
        raise UsageError(f"--map: {unknown('input or output', name, sorted(titles))}")


def _require_figures(subject: Subject) -> None:
    if not (gates := subject.case.requirements):
        return
    first = dataclasses.replace(subject.example, calls=subject.example.calls[:1])
    names, outputs = subject.arguments.output_names, subject.run_eager(first)
    meter = Meter("any", gates, "reference", names)
    meter.add(first.name, outputs, outputs, None)
    for gate in gates:
        # The first image may show nothing.
        has_boxes = gate.figure == "boxes" and boxes_in(outputs[0]) is not None
        if not (has_boxes or any(figure.answers(gate) for figure in meter.figures())):
            titles = itertools.chain(names, itertools.repeat(""))
            found = ", ".join(str(slot_of(*pair)) for pair in zip(titles, outputs[0], strict=False))
            raise UsageError(
                f"{gate.measure} cannot be measured on {found}. Name the output and "
                "the axis of its classes, as in top1[logits:1]."
            )


def _run_repeatably(subject: Subject, vector: FlatVector, source: Source) -> Outputs:
    generator = torch.get_rng_state()
    outputs = subject.run_eager(vector)
    if not torch.equal(generator, torch.get_rng_state()):
        raise UsageError(
            f"{source.name} draws random numbers, so no two runs agree. Expected a model for "
            "inference: call .eval() before exporting, and pass noise as an input."
        )
    return outputs


def _is_blank(outputs: Outputs) -> bool:
    """Widened, since the narrowest floats have no isfinite."""
    tensors = [tensor for call in outputs for tensor in call]
    # A token that is chosen among NaN is finite, and says nothing.
    tensors = [tensor for tensor in tensors if tensor.is_floating_point()] or tensors
    return not any((t.float() if t.element_size() == 1 else t).isfinite().any() for t in tensors)


def _require_cast(subject: Subject, model: Model, source: Source) -> None:
    """A cell must not be named for a dtype that the model did not run in."""
    if model.dtype is None or subject.is_outline:
        return
    for tensor in state_of(subject.exported) if model.is_cast_in_part else ():
        # A scalar does not widen what it meets.
        if tensor.is_floating_point() and tensor.dtype != model.dtype and tensor.dim():
            raise UsageError(f"{source.name} stays in {spell_dtype(tensor.dtype)}. {_CAST_CURE}")
    subject.require_dtype(spell_dtype(model.dtype))


def _explain(problem: str, invalid: Failure, model: Model, request: Request) -> str:
    source, inputs = request.source, request.inputs
    headline = problem.partition("\n")[0][:_MAX_PROBLEM]
    lines = [f"{source.name}: {headline}"]
    file = re.escape(str(Path(source.place).resolve()))
    if places := re.findall(rf'File "{file}", line (\d+)', invalid.details):
        lines.append(f"  at {source.place}, line {places[-1]}")
    if invalid.stage == "export":
        lines.append(_EXPORT_CURE)
    elif "PyTorch fails" in headline:
        if inputs and model.examples:
            lines.append(f"  expected  inputs like {_describe(model, model.examples[0])}")
        # A stream has been read past the vector that failed.
        if inputs or not model.stream:
            case = case_of(model, request)
            failed = next(
                (v for v in case.vectors if f"vector {v.name!r}:" in headline), case.example
            )
            lines.append(f"  found     {_describe(model, failed)}")
        lines.append("Give inputs that the model accepts in PyTorch.")
        lines += [_CAST_CURE] * model.is_cast_in_part
    return "\n".join(lines)


def _describe(model: Model, vector: Vector) -> str:
    call = vector.calls[0]
    tensors = [leaf for leaf in pytree.tree_leaves(call) if isinstance(leaf, torch.Tensor)]
    names = [slot.name for slot in model.slots or []] + [""] * len(tensors)
    if isinstance(call, dict) and call.keys() <= {*names}:
        names = list(call)
    return ", ".join(str(slot_of(*pair)) for pair in zip(names, tensors, strict=False))
