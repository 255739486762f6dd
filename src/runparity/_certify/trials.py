"""Judging one recorded run of a row again, from its raw outputs and the profile's references."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch

from runparity._api.records import Declarations, VectorResult, worst_of
from runparity._api.sweep_records import SweepResult
from runparity._base.tensors import Overwrite, digest_of
from runparity._certify import evidence
from runparity._certify.differences import untruths
from runparity._certify.documents import Flaw, parse
from runparity._certify.evidence import Files, RowRun
from runparity._certify.profile import FrozenRow, FrozenVector
from runparity._certify.tensors import pack, unpack
from runparity._certify.thaw import Thaw
from runparity._judge.compare import judge
from runparity._judge.overwrites import add_overwrites
from runparity._judge.sweep import SweepJudge

_FIGURES = {"elements", "wrong_elements", "max_abs_error", "max_ulps", "allowance_used"}


@dataclass
class Judged:
    """`vectors` are this judge's, in the profile's order. `bits` is a digest of all the outputs."""

    record: str
    trial: RowRun
    vectors: list[VectorResult]
    bits: str
    sweep: SweepResult | None = None

    def as_recorded(self) -> Self:
        return replace(self, vectors=self.trial.cell.vectors, sweep=self.trial.cell.sweep)

    def discrepancies(self) -> Iterator[str]:
        """What the record says and this judge does not."""
        for field in self.trial.model_extra or ():
            yield f"{self.record} has the unknown field {field!r}."
        for stated, found in zip(self.trial.cell.vectors, self.vectors, strict=True):
            place = f"{self.record}, vector {stated.name!r},"
            if found.status != stated.status:
                why = f": {found.message}" if found.message else ""
                what = found.status if found.status == "inconclusive" else f"a {found.status}"
                yield f"{place} says {stated.status}, and its outputs are {what}{why}."
            for untruth in untruths(*(r.model_dump(include=_FIGURES) for r in (stated, found))):
                yield f"{place} has figures that are not its outputs': {untruth}."
        sweeps = (sweep and sweep.model_dump() for sweep in (self.trial.cell.sweep, self.sweep))
        for untruth in untruths(*sweeps):
            yield f"{self.record} has errors in ULPs that are not its outputs': {untruth}."
        if (said := self.trial.cell.status) != (status := worst_of(self.vectors).status):
            yield f"{self.record} says {said}, and its outputs give {status}."


def judge_trial(thaw: Thaw, row: FrozenRow, name: str, files: Files, runner: str) -> Judged | None:
    """None if it has no verdict. Raises Flaw for what no judge could have recorded."""
    record = name + evidence.RECORD
    if record not in files:
        return None
    trial = parse(RowRun, record, files[record])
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
    overwrites = [
        list(_overwrites(thaw, trial, vector, calls, tensors, file))
        for vector, calls in zip(row.vectors, outputs, strict=True)
    ]
    sweeper = SweepJudge(thaw.profile.rules(row), Declarations())
    vectors = [
        _judged(thaw, row, *each, record, sweeper)
        for each in zip(row.vectors, cell.vectors, outputs, overwrites, strict=True)
    ]
    named = sum(len(call) for calls in outputs for call in calls) + sum(map(len, overwrites))
    if named != len(tensors):
        raise Flaw(f"{file} holds outputs that {record} leaves out.")
    bits = digest_of(part for item in sorted(tensors.items()) for part in item)
    sweep = sweeper.figures(row.case, **row.sweep.model_dump()) if row.sweep else None
    return Judged(record, trial, vectors, bits, sweep)


def _calls(
    trial: RowRun, vector: FrozenVector, tensors: dict[str, torch.Tensor], file: str
) -> Iterator[list[torch.Tensor]]:
    for call, count in enumerate(trial.outputs.get(vector.name, [])[: len(vector.calls)]):
        try:
            yield [tensors[evidence.output_name(vector.name, call, n)] for n in range(count)]
        except KeyError as name:
            raise Flaw(f"{file} lacks the output {name}.") from None


def _overwrites(
    thaw: Thaw,
    trial: RowRun,
    vector: FrozenVector,
    outputs: list[list[torch.Tensor]],
    tensors: dict[str, torch.Tensor],
    file: str,
) -> Iterator[Overwrite]:
    """What each input held before is the profile's, or an output of the call before."""
    for call, index in dict.fromkeys(trial.overwritten.get(vector.name, [])):
        name = evidence.overwritten_name(vector.name, call, index)
        try:
            given, after = vector.calls[call][index], tensors[name]
            before = outputs[call - 1][given] if isinstance(given, int) else thaw.input(given)
        except LookupError:
            raise Flaw(f"{file} lacks the input {name!r}, or the profile has none such.") from None
        is_alike = (before.shape, before.dtype) == (after.shape, after.dtype)
        if not is_alike or pack({name: before}) == pack({name: after}):
            raise Flaw(f"in {file}, {name!r} is not that input with changed values.")
        yield Overwrite(call, index, before, after)


def _judged(
    thaw: Thaw,
    row: FrozenRow,
    vector: FrozenVector,
    stated: VectorResult,
    outputs: list[list[torch.Tensor]],
    overwrites: list[Overwrite],
    record: str,
    sweeper: SweepJudge,
) -> VectorResult:
    if stated.status not in evidence.COMPARED:
        return stated
    # No declaration of the runner's reaches the judge.
    rules, expected = thaw.profile.rules(row), thaw.expected(vector)
    if row.sweep and outputs:
        operands = [thaw.input(str(name)) for name in vector.calls[0]]
        sweeper.add(vector.name, vector.category, operands, expected[0][0], outputs[0])
        found = sweeper.verdict(vector.name, vector.category)
    else:
        found = judge(vector.name, vector.category, expected, outputs, rules, Declarations())
    if overwrites:
        add_overwrites(found, overwrites, len(vector.calls))
    if len(outputs) < len(vector.calls) and {found.status, stated.status} != {"mismatch"}:
        raise Flaw(f"{record}, vector {vector.name!r}, lacks the outputs of a call.")
    return found
