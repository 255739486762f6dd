"""Groups the failures that no catalogue has, by what the run shows of their causes."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from runparity._api.answers import OWN_MODEL
from runparity._api.records import Cell
from runparity._api.signature import Signature, headline
from runparity._base.dtypes import HALVES
from runparity._runs.defects.failures import Failure, calls_of

_PRODUCTS = re.compile(r"mm$|matmul|linear$|conv|mv$|dot$|attention|lstm|gru|rnn")
_SUMS = re.compile(r"sum|mean|^var|^std|norm|avg_pool|softmax")
_FAMILIES = (("matrix products and convolutions", _PRODUCTS), ("reductions", _SUMS))
_OPERATOR = re.compile(r"\b\w+(?:::|\.)[\w.#]+|\bat node \w[\w#]*|\binput inputs_#")
_DTYPE = re.compile(r"\b(?:b?float|u?int|[su]?i|b?f|fp)\d{1,2}\b|\bbool\b")
_LISTS = re.compile(r"(?:[ ,]|\bor\b|\band\b|@)+")
_EDGES = {
    "special": "infinity, zero or other special values",
    "huge": "huge values",
    "tiny": "tiny values",
    "boundary": "boundary values",
}
# Toolchains compute each line's operators with one routine.
_ROUTINES = (
    "clamp clamp_min clamp_max hardtanh",
    "maximum minimum",
    "max min amax amin",
    "argmax argmin",
    "sort topk",
    "sin cos",
    "mm bmm addmm baddbmm",
    "scatter scatter_add scatter_reduce",
    "max_pool2d_with_indices max_pool3d_with_indices",
    "softmax log_softmax safe_softmax",
    "var std var_mean std_mean",
    "div floor_divide",
    "lt le gt ge",
    "add sub rsub",
    "conv2d conv1d",
)
_SIBLINGS = {name: line.split()[0] for line in _ROUTINES for name in line.split()}
_MOST_SPLITS = 3
_NAMED = 5


class Cause(NamedTuple):
    """Equal for the failures of one defect. `title` has `{ops}` where the operators go."""

    title: str
    evidence: str
    key: str = ""
    is_guess: bool = False


def causes(failures: Sequence[Failure], cells: Sequence[Cell]) -> dict[Failure, Cause]:
    """`cells` are all those of the runner, whose passes are evidence too."""
    evidence = _Evidence(cells)
    found = {failure: evidence.cause(failure) for failure in failures}
    groups: dict[Cause, list[Failure]] = defaultdict(list)
    for failure, cause in found.items():
        groups[cause].append(failure)
    for cause, members in groups.items():
        if cause.evidence == _ALONE:
            found |= evidence.split_by_options(cause, members)
    found |= _milder_forms(found)
    return found | evidence.joined(found)


def title_of(cause: Cause, failures: Iterable[Failure]) -> str:
    listed = list(failures)
    simple = [f for f in listed if len(f.operators) == 1] or listed
    names = [name for name, _ in Counter(op for f in simple for op in f.operators).most_common()]
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    if not cause.title:
        said = headline(listed[0].vector.message)[:160] or listed[0].vector.status
        is_varied = len({headline(f.vector.message) for f in listed}) > 1 and names[1:]
        return said + f" (also for {', '.join(names[1:_NAMED])}{more})" * bool(is_varied)
    return cause.title.replace("{ops}", ", ".join(names[:_NAMED]) + more or listed[0].cell.case)


_ALONE = "the operator fails alone, in the same way"
_HYPOTHESIS = "the runtime's answers are what that fault would give"
_REDUCED = "each reduces to these operators"
_UNPLACED = "only their operators and symptoms are alike"


class _Evidence:
    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = {(cell.suite, cell.case, cell.dtype): cell for cell in cells}
        self._passes: dict[str, list[Cell]] = defaultdict(list)
        for cell in (cell for cell in cells if cell.status == "pass"):
            for op in {call.op for call in calls_of(cell)}:
                self._passes[op].append(cell)

    def cause(self, failure: Failure) -> Cause:
        vector, cell = failure.vector, failure.cell
        if OWN_MODEL in cell.tags and vector.status in ("mismatch", "crash", "timeout"):
            return _of_own_model(failure)
        if vector.status != "mismatch":
            return _by_message(failure)
        if failure.passes:
            title = f"{_symptom(failure)} from the pass {failure.passes[-1]}, in {{ops}}"
            return Cause(title, "each passes when that pass is turned off", failure.passes[-1])
        if hypothesis := _hypothesis(failure):
            family = _family(failure) if hypothesis.startswith("`") else ""
            title = f"{hypothesis[0].upper()}{hypothesis[1:]}, in {{ops}}"
            return Cause(title, _HYPOTHESIS, family)
        if half := self._half_precision_sum(failure):
            return half
        symptom = _symptom(failure)
        if len(failure.operators) != 1 and cell.reduced:
            kinds = {_SIBLINGS.get(name, name) for name in failure.operators}
            return Cause(f"{symptom}, in {{ops}}", _REDUCED, " ".join(sorted(kinds)))
        if len(failure.operators) != 1:
            return Cause(f"{symptom}, in {{ops}}", _UNPLACED, " ".join(failure.operators), True)
        kernels = cell.kernels if len(cell.kernels) == 1 else failure.operators
        return Cause(f"{symptom}, in {{ops}}", _ALONE, _SIBLINGS.get(kernels[0], kernels[0]))

    def split_by_options(self, cause: Cause, members: Sequence[Failure]) -> dict[Failure, Cause]:
        """Two bugs in one operator: each needs an option with which nothing passes."""
        passing = {
            option
            for op in {failure.operators[0] for failure in members}
            for cell in self._passes[op]
            for option in _options(cell, op)
        }
        has_passes = any(self._passes[failure.operators[0]] for failure in members)
        left = {f: _options(f.cell, f.operators[0]) - passing for f in members}
        split: dict[Failure, Cause] = {}
        for _ in range(_MOST_SPLITS if has_passes and all(left.values()) else 0):
            counts = Counter(option for options in left.values() for option in sorted(options))
            option = counts.most_common(1)[0][0]
            why = f"the operator fails alone, and never passes with {option}"
            own = cause._replace(title=f"{cause.title} with {option}", evidence=why)
            split |= {failure: own for failure, options in left.items() if option in options}
            if not (left := {f: options for f, options in left.items() if f not in split}):
                return split
        return {}

    def joined(self, found: dict[Failure, Cause]) -> dict[Failure, Cause]:
        """A case of several operators goes with one of them that fails alone."""
        alone: dict[str, list[tuple[Failure, Cause]]] = defaultdict(list)
        for failure, cause in found.items():
            if cause.evidence != _UNPLACED and len(failure.operators) == 1:
                for name in {*failure.operators, *failure.cell.kernels[:1]}:
                    alone[name].append((failure, cause))
        joins = {}
        for failure in (f for f, cause in found.items() if cause.evidence == _UNPLACED):
            names = dict.fromkeys([*failure.operators, *failure.cell.kernels])
            kin = _kin(failure, [pair for name in names for pair in alone.get(name, ())])
            if ranked := sorted(kin, key=lambda pair: pair[0]):
                joins[failure] = ranked[0][1]
        return joins

    def _half_precision_sum(self, failure: Failure) -> Cause | None:
        cell, vector, family = failure.cell, failure.vector, _family(failure)
        is_half = any(call.dtypes[0] in HALVES for call in failure.calls)
        if not (is_half and family) or vector.kind in ("structure", "overwritten-input"):
            return None
        wide = self._cells.get((cell.suite, cell.case, "float32"))
        twin = next((v for v in wide.vectors if v.name == vector.name), None) if wide else None
        is_tested = twin is not None and twin.status == "pass"
        if _drops_nan(failure) or (twin and twin.status == "mismatch"):
            return None
        if not (is_tested or any(v.kind == "precision" for v in cell.vectors)):
            return None
        title = f"Half-precision {family} lose accuracy or overflow, in {{ops}}"
        return Cause(title, "they all sum, and fail only in half precision")


def _milder_forms(found: dict[Failure, Cause]) -> dict[Failure, Cause]:
    """What is wrong on ordinary values in one dtype may show only on edge values in another."""
    plain = {
        (cause.key, _is_floating(failure), vector.category): cause
        for failure, cause in found.items()
        if cause.evidence == _ALONE and failure.vector.category == "ordinary"
        for vector in failure.cell.vectors
        if vector.status == "mismatch" and vector.kind != "structure"
    }
    everywhere = {*plain.values()}
    shown = {(cause.key, f.cell.dtype) for f, cause in found.items() if cause in everywhere}
    return {
        failure: plain.get((cause.key, _is_floating(failure), failure.vector.category), cause)
        for failure, cause in found.items()
        if cause.evidence == _ALONE and failure.vector.category not in ("ordinary", "special")
        if (cause.key, failure.cell.dtype) not in shown
    }


def _is_floating(failure: Failure) -> bool:
    return any("float" in call.dtypes[0] for call in failure.calls)


def _of_own_model(failure: Failure) -> Cause:
    """One model gives no evidence against any of its operators, so the title names none."""
    vector, row = failure.vector, failure.cell.row
    if fault := _hypothesis(failure):
        return Cause(f"{fault[0].upper()}{fault[1:]}", _HYPOTHESIS, row)
    if vector.kind in ("requirement", "structure"):
        return Cause(_symptom(failure), "the cell says how", row)
    what = _symptom(failure) if vector.status == "mismatch" else f"A {vector.status}"
    return Cause(f"{what}: the cause is not known yet", "no catalogue has this failure", row)


def _by_message(failure: Failure) -> Cause:
    how = Signature.of(failure.vector, failure.cell.ops)
    if how.status in ("crash", "timeout"):
        title = f"{how.cause or how.status.capitalize()} at {how.stage}, in {{ops}}"
        is_alone = len(failure.operators) == 1
        key = " ".join(failure.operators)
        return Cause(
            title, "the operator fails alone" if is_alone else _UNPLACED, key, not is_alone
        )
    words = _LISTS.sub(" ", _DTYPE.sub("@", _OPERATOR.sub("@", how.wording)))
    key = f"{words[:100].strip()} {how.status} {how.stage}"
    return Cause("", "the toolchain gives the same reason", key)


def _kin(
    failure: Failure, alone: Sequence[tuple[Failure, Cause]]
) -> Iterator[tuple[tuple[bool, bool], Cause]]:
    own = {(call.op, call.dtypes[0]): call for call in failure.calls}
    for other, cause in alone:
        if other.vector.status != failure.vector.status:
            continue
        op = other.operators[0]
        is_held = any((op, call.dtypes[0]) in own for call in other.calls if call.op == op)
        is_kernel = len(other.cell.kernels) == 1 and other.cell.kernels[0] in failure.cell.kernels
        is_same_class = other.vector.category == failure.vector.category
        if (is_held or is_kernel) and (is_same_class or other.vector.category == "ordinary"):
            yield (not is_held, _symptom(other) != _symptom(failure)), cause


def _hypothesis(failure: Failure) -> str:
    """An edge value can spoil the test of a fault that other vectors confirm."""
    vectors = failure.cell.vectors if failure.vector.category == "ordinary" else []
    tested = [v.hypothesis for v in vectors if v.hypothesis and "subnormal" not in v.hypothesis]
    return failure.vector.hypothesis or next(
        (each for each in tested if tested.count(each) > 1), ""
    )


def _family(failure: Failure) -> str:
    fitting = (name for name, ops in _FAMILIES if any(map(ops.search, failure.operators)))
    return next(fitting, "")


def _drops_nan(failure: Failure) -> bool:
    worst = failure.vector.worst
    return worst is not None and math.isnan(worst.expected)


def _symptom(failure: Failure) -> str:
    vector = failure.vector
    if vector.kind == "structure":
        dtypes = set(re.findall(r"(\w+)\[", vector.message))
        return "Wrong dtype" if len(dtypes) > 1 else "Wrong shape"
    if vector.kind in ("overwritten-input", "requirement"):
        return "An input is overwritten" if vector.kind != "requirement" else "A gate is missed"
    if vector.category == "ordinary":
        return "Wrong values"
    if vector.category == "special" and (_drops_nan(failure) or vector.name == "nan"):
        return "NaN is mishandled"
    return f"Wrong on {_EDGES[vector.category]}"


def _options(cell: Cell, op: str) -> set[str]:
    options = (option for call in calls_of(cell) if call.op == op for option in call.options or ())
    return {option for option in options if not option.startswith("after=")}
