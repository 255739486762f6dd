"""Judging one recorded run of a row again, from its raw outputs and the profile's references."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from runparity._certify import evidence
from runparity._certify.documents import Flaw, parse
from runparity._certify.evidence import Files, Trial
from runparity._certify.profile import FrozenRow, FrozenVector
from runparity._certify.tensors import unpack
from runparity._certify.thaw import Thaw
from runparity._engine.programs import digest_of
from runparity._judge.compare import judge
from runparity._records import Declarations, VectorResult, worst_of

_FIGURES = {"elements", "wrong_elements", "max_abs_error", "max_ulps", "allowance_used"}
# Sums over an output round differently on another CPU.
_SAME_FIGURE = 1e-6


@dataclass
class Judged:
    """`vectors` are the profile's, in its order. `bits` is a digest of all the outputs."""

    trial: Trial
    vectors: list[VectorResult]
    bits: str


def judge_trial(thaw: Thaw, row: FrozenRow, name: str, files: Files, runner: str) -> Judged | None:
    """None if it has no verdict. Raises Flaw if its record says what its outputs do not."""
    record = name + evidence.RECORD
    if record not in files:
        return None
    trial = parse(Trial, record, files[record])
    cell = trial.cell
    if cell.status in evidence.NO_VERDICT:
        return None
    if (cell.id, cell.runner) != (f"{row.id}-{runner}", runner):
        raise Flaw(f"{record} is the record of {cell.id}, and not of {row.id} on {runner}.")
    if [v.name for v in cell.vectors] != [v.name for v in row.vectors]:
        raise Flaw(f"{record} does not have the vectors that the profile gives {row.id}.")
    if cell.status != worst_of(cell.vectors).status:
        raise Flaw(f"{record} says {cell.status}, and its vectors do not.")
    if cell.cached or cell.packed:
        raise Flaw(f"{record} was not compiled alone and afresh.")
    if cell.baseline or cell.overrides != thaw.profile.rules(row).overrides:
        raise Flaw(f"{record} names a baseline or a tolerance that is not the profile's.")
    log, file = name + evidence.LOG, name + evidence.OUTPUTS
    if cell.log != (log if log in files else ""):
        raise Flaw(f"{record} and the bundle disagree on its log, {log}.")
    tensors = unpack(file, files[file]) if file in files else {}
    outputs = [list(_calls(trial, vector, tensors, file)) for vector in row.vectors]
    vectors = [
        _judged(thaw, row, *each, record)
        for each in zip(row.vectors, cell.vectors, outputs, strict=True)
    ]
    if sum(len(call) for calls in outputs for call in calls) != len(tensors):
        raise Flaw(f"{file} holds outputs that {record} leaves out.")
    return Judged(
        trial, vectors, digest_of(part for item in sorted(tensors.items()) for part in item)
    )


def differences(stated: object, found: object, place: str = "") -> Iterator[str]:
    """Where two JSON values differ by more than the last digits of a figure."""
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in {**stated, **found}:
            yield from differences(stated.get(key), found.get(key), f"{place}.{key}".lstrip("."))
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, (a, b) in enumerate(zip(stated, found, strict=True)):
            label = b.get("id", b.get("name", index)) if isinstance(b, dict) else index
            yield from differences(a, b, f"{place}[{label}]")
    elif not _is_same(stated, found):
        yield f"{place} is {_brief(stated)}, and the evidence gives {_brief(found)}"


def _is_same(a: object, b: object) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=_SAME_FIGURE) or (math.isnan(a) and math.isnan(b))
    return a == b


def _brief(value: object) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else f"{value!r:.80}"


def _calls(
    trial: Trial, vector: FrozenVector, tensors: dict[str, torch.Tensor], file: str
) -> Iterator[list[torch.Tensor]]:
    for call, count in enumerate(trial.outputs.get(vector.name, [])[: len(vector.calls)]):
        try:
            yield [tensors[evidence.output_name(vector.name, call, n)] for n in range(count)]
        except KeyError as name:
            raise Flaw(f"{file} lacks the output {name}.") from None


def _judged(
    thaw: Thaw,
    row: FrozenRow,
    vector: FrozenVector,
    stated: VectorResult,
    outputs: list[list[torch.Tensor]],
    record: str,
) -> VectorResult:
    place, is_whole = f"{record}, vector {vector.name!r},", len(outputs) == len(vector.calls)
    if stated.status not in ("pass", "mismatch"):
        return stated
    # No declaration of the runner's reaches the judge.
    rules = thaw.profile.rules(row)
    found = judge(
        vector.name, vector.category, thaw.expected(vector), outputs, rules, Declarations()
    )
    if found.status == "pass" and not is_whole:
        raise Flaw(f"{place} lacks the outputs of a call.")
    if found.status != stated.status:
        why = f": {found.message}" if found.message else ""
        raise Flaw(f"{place} says {stated.status}, and its outputs are a {found.status}{why}.")
    claimed, measured = (result.model_dump(include=_FIGURES) for result in (stated, found))
    for difference in differences(claimed, measured):
        raise Flaw(f"{place} has figures that are not its outputs': {difference}.")
    return found
