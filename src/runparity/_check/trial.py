"""Tries a model in PyTorch before any run is written, so that a wrong call costs nothing."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from io import StringIO

import torch
from torch.utils import _pytree as pytree

from runparity._cases import Case, Vector, case
from runparity._check.cases import case_of, load_model
from runparity._check.model import Model, slot_of
from runparity._check.source import Source
from runparity._engine.subject import Invalid, Subject
from runparity._errors import UsageError
from runparity._imports import import_export
from runparity._suites import Row

_EXPORT_CURE = (
    "Expected a model that torch.export.export can trace: no Python branch, loop or NumPy call "
    "that depends on a tensor's values. torch.export.draft_export lists the obstacles."
)
_MAX_PROBLEM = 500


def try_model(source: Source, inputs: Sequence[str], dtype: str, seconds: float) -> None:
    import_export()
    loaded: list[Model] = []

    def build(dtype: torch.dtype | None = None) -> Case:
        loaded.append(load_model(source, dtype))
        return case_of(loaded[0], inputs)

    definition = case(name=source.name, dtypes=[dtype])(build)
    row = Row("check", "", "", definition, "", dtype)
    try:
        with _without_dumps():
            subject = Subject(row, seconds)
            generator = torch.get_rng_state()
            for vector in subject.vectors:
                subject.run_eager(vector)
    except Invalid as invalid:
        problem = invalid.message.removeprefix(f"case {row.case} ({row.place}): ")
        if invalid.details and loaded:
            problem = _explain(problem, invalid, loaded[0], inputs, source)
        raise UsageError(problem) from None
    if not torch.equal(generator, torch.get_rng_state()):
        raise UsageError(
            f"{source.name} draws random numbers, so no two runs agree. Expected a model for "
            "inference: call .eval() before exporting, and pass noise as an input."
        )


def _explain(
    problem: str, invalid: Invalid, model: Model, inputs: Sequence[str], source: Source
) -> str:
    headline = problem.partition("\n")[0][:_MAX_PROBLEM]
    lines = [f"{source.name}: {headline}"]
    if places := re.findall(rf'File "{re.escape(source.place)}", line (\d+)', invalid.details):
        lines.append(f"  at {source.place}, line {places[-1]}")
    if invalid.stage == "export":
        lines.append(_EXPORT_CURE)
    elif "PyTorch fails" in headline:
        if inputs and model.examples:
            lines.append(f"  expected  inputs like {_describe(model, model.examples[0])}")
        lines.append(f"  found     {_describe(model, case_of(model, inputs).vectors[-1])}")
        lines.append("Give inputs that the model accepts in PyTorch.")
    return "\n".join(lines)


def _describe(model: Model, vector: Vector) -> str:
    call = vector.calls[0]
    tensors = [leaf for leaf in pytree.tree_leaves(call) if isinstance(leaf, torch.Tensor)]
    names = [slot.name for slot in model.slots or []] + [""] * len(tensors)
    if isinstance(call, dict) and call.keys() <= {*names}:
        names = list(call)
    return ", ".join(str(slot_of(*pair)) for pair in zip(names, tensors, strict=False))


@contextlib.contextmanager
def _without_dumps() -> Iterator[None]:
    """A failing export prints its partial graph and a traceback."""
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(StringIO()), contextlib.redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
