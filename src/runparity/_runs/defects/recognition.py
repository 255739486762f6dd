"""Finds a failure in the catalogue."""

import functools
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from runparity._api.records import Environment
from runparity._api.vocabulary import WRONG_VALUES
from runparity._base.plugins import registered
from runparity._runs.defects.catalogue import Catalogue, KnownDefect, Sign
from runparity._runs.defects.failures import Call, Failure

# Among more, an operator's mere presence says nothing of a wrong value.
_FEW_OPERATORS = 6
_LONGEST_MESSAGE = 2000


class Match(NamedTuple):
    """`calls` are those that the sign points at."""

    defect: KnownDefect
    is_guess: bool = False
    calls: Sequence[Call] = ()


class Recogniser:
    """For one runner and release."""

    def __init__(self, catalogue: Catalogue, runner: str, environment: Environment) -> None:
        names = {plain_name(runner)}
        names |= {
            n for n, point in registered("runners").items() if point.value == environment.adapter
        }
        self._defects = [
            (defect, toolchain.delegated)
            for toolchain in catalogue
            if any(is_among(name, toolchain.runners) for name in names)
            for defect in toolchain.defect
            if not _is_fixed(defect, environment.version)
        ]
        # A runner that was configured for a GPU has other kernels than the one that it uses.
        self._of_other_kernels = {
            defect.id
            for toolchain in catalogue
            if "gpu" in environment.hardware and not is_among(plain_name(runner), toolchain.runners)
            for defect in toolchain.defect
        }
        self._by_id = {defect.id: defect for defect, _ in reversed(self._defects)}
        self._fitting: dict[str, list[tuple[float, str, Match]]] = {}

    def named(self, defect_id: str) -> Match | None:
        return Match(self._by_id[defect_id]) if defect_id in self._by_id else None

    def matches(self, failure: Failure) -> list[Match]:
        """The most particular sign first."""
        vector = failure.vector
        symptom = vector.status, vector.kind, vector.category, failure.cell.fallback
        key = repr([symptom, failure.calls, failure.passes, failure.cell.reduced is None])
        if key not in self._fitting:
            self._fitting[key] = sorted(self._scored(failure), key=lambda found: -found[0])
        said = vector.message[:_LONGEST_MESSAGE]
        return [match for _, pattern, match in self._fitting[key] if re.search(pattern, said)]

    def foresees(self, calls: Sequence[Call]) -> bool:
        """Whether these calls alone show that ordinary inputs will meet a known defect."""
        return any(fits(call, sign) for sign in self._sure_signs for call in calls)

    @functools.cached_property
    def _sure_signs(self) -> list[Sign]:
        signs = (sign for defect, _ in self._defects for sign in defect.signs)
        plain = (s for s in signs if s.ops and not (s.message or s.passes))
        return [sign for sign in plain if not sign.classes or "ordinary" in sign.classes]

    def _scored(self, failure: Failure) -> Iterator[tuple[float, str, Match]]:
        for defect, is_delegated in self._defects:
            for sign in () if is_delegated and failure.cell.fallback else defect.signs:
                if _has_symptom(failure, sign) and (calls := _calls(failure, sign)) is not None:
                    is_blind = bool(sign.arguments) and any(c.options is None for c in calls)
                    score = 0 if is_blind else _particularity(sign) + is_delegated / 2
                    is_guess = is_blind or _has_rivals(failure, sign, calls)
                    is_guess |= defect.id in self._of_other_kernels and not sign.message
                    # Reducing has shown that the rivals are needed.
                    if not (is_guess and failure.cell.reduced):
                        yield score, sign.message, Match(defect, is_guess, calls)


def plain_name(runner: str) -> str:
    """Without its release and its file."""
    return re.split("[@+]", runner)[0].lower()


def _has_symptom(failure: Failure, sign: Sign) -> bool:
    vector = failure.vector
    is_of_kind = sign.status != "mismatch" or vector.kind in (sign.kinds or WRONG_VALUES)
    is_in_class = not sign.classes or vector.category in sign.classes
    is_cured = not sign.passes or any(is_among(p.lower(), sign.passes) for p in failure.passes)
    return vector.status == sign.status and is_of_kind and is_in_class and is_cured


def _calls(failure: Failure, sign: Sign) -> list[Call] | None:
    """None if the sign does not fit the cell's operators."""
    if not (sign.ops or sign.dtypes or sign.arguments):
        return []
    is_crowded = len(failure.operators) > _FEW_OPERATORS and not (sign.arguments or sign.passes)
    is_crowded &= "overwritten-input" not in sign.kinds
    if is_crowded and (sign.status == "mismatch" or not sign.message):
        return None
    return [call for call in failure.calls if fits(call, sign)] or None


def fits(call: Call, sign: Sign) -> bool:
    return (
        (not sign.ops or is_among(call.op, sign.ops))
        and (not sign.dtypes or is_among(call.dtype, sign.dtypes))
        and (call.options is None or all(call.has(wanted) for wanted in sign.arguments))
    )


def _has_rivals(failure: Failure, sign: Sign, calls: Sequence[Call]) -> bool:
    others = {*failure.operators} - {call.op for call in calls}
    if any(word.startswith("after") for word in sign.arguments):
        others -= {maker for call in calls for maker in call.after}
    is_placed = sign.passes or (sign.message and sign.status != "mismatch")
    return bool(sign.ops and others) and not is_placed


def _particularity(sign: Sign) -> int:
    parts = (sign.dtypes, sign.classes, sign.kinds, sign.message)
    return 4 * sum(map(bool, (sign.arguments, sign.ops, sign.passes))) + sum(map(bool, parts))


def is_among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _is_fixed(defect: KnownDefect, version: str) -> bool:
    try:
        return Version(version) >= Version(defect.fixed_in)
    except InvalidVersion:
        return False
