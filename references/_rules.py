"""Which rule of error an operator follows."""

from __future__ import annotations

import math
from typing import Any

import torch

from . import _elementwise, _normalisations, _probes, _products, _selections, _steps, _sums
from ._calls import Call, Rule
from ._estimates import Estimate
from ._formats import is_inexact

_RULES: dict[str, Rule] = {
    **_elementwise.RULES,
    **_steps.RULES,
    **_sums.RULES,
    **_products.RULES,
    **_normalisations.RULES,
    **_selections.RULES,
    **_probes.RULES,
}

_AT_ITS_WORD = """
    empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones
    ones_like new_ones full full_like new_full scalar_tensor eye frexp histc _unique2 unique_dim
    unique_consecutive _local_scalar_dense nonzero _unsafe_view unsafe_split unsafe_split_with_sizes
"""
# Constants, aliases, and operators whose shape or counts an error would change.
AT_ITS_WORD = frozenset(_AT_ITS_WORD.split())
_COPIES = _selections.MOVES | {"_to_copy", "copy"}


def only_copies(name: str, arguments: dict[str, Any]) -> bool:
    return name in _COPIES and not _accumulates(arguments)


def _accumulates(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("accumulate") or arguments.get("reduce"))


def rule_for(call: Call) -> Rule:
    rule, result = _RULES.get(call.name), call.results[0]
    is_pointwise = torch.Tag.pointwise in call.operator.tags
    if only_copies(call.name, call.arguments) and rule is not None:
        return rule
    if result.is_complex() or any(operand.value.is_complex() for operand in call.operands):
        return _probes.probe
    if call.name in _steps.RULES and call.name != "div":
        return _steps.RULES[call.name]
    if call.name in _selections.RULES and not _accumulates(call.arguments):
        return _selections.RULES[call.name]
    if not any(is_inexact(result.dtype) for result in call.results):
        return _steps.step
    if _is_extreme(call):
        return _extreme
    if rule is None or _accumulates(call.arguments):
        return _elementwise.function if is_pointwise else _probes.probe
    return rule


def _is_extreme(call: Call) -> bool:
    return call["reduce"] in ("amax", "amin") or call["ord"] in (math.inf, -math.inf)


def _extreme(call: Call) -> list[Estimate | None]:
    return [] if call.is_certain else _probes.probe(call)
