"""Which rule of error an operator follows."""

from __future__ import annotations

import math
from typing import Any

import torch

from runparity._judge.error_model import (
    elementwise,
    normalisations,
    probes,
    products,
    quantisation,
    selections,
    steps,
    sums,
)
from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import Estimate
from runparity._judge.error_model.formats import is_inexact

_RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **steps.RULES,
    **sums.RULES,
    **products.RULES,
    **normalisations.RULES,
    **selections.RULES,
    **probes.RULES,
}

_AT_ITS_WORD = """
    empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones
    ones_like new_ones full full_like new_full scalar_tensor eye frexp histc _unique2 unique_dim
    unique_consecutive _local_scalar_dense nonzero _unsafe_view unsafe_split unsafe_split_with_sizes
"""
# Constants, aliases, and operators whose shape or counts an error would change.
AT_ITS_WORD = frozenset(_AT_ITS_WORD.split())
_COPIES = selections.MOVES | {"_to_copy", "copy"}


def only_copies(name: str, arguments: dict[str, Any]) -> bool:
    return name in _COPIES and not _accumulates(arguments)


def _accumulates(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("accumulate") or arguments.get("reduce"))


def rule_for(call: Call) -> Rule:
    rule, result = _RULES.get(call.name), call.results[0]
    if call.operator.namespace == quantisation.NAMESPACE and call.name in quantisation.RULES:
        return quantisation.RULES[call.name]
    is_pointwise = torch.Tag.pointwise in call.operator.tags
    if only_copies(call.name, call.arguments) and rule is not None:
        return rule
    if result.is_complex() or any(operand.value.is_complex() for operand in call.operands):
        return probes.probe
    if call.name in steps.RULES and call.name != "div":
        return steps.RULES[call.name]
    if call.name in selections.RULES and not _accumulates(call.arguments):
        return selections.RULES[call.name]
    if not any(is_inexact(result.dtype) for result in call.results):
        return steps.step
    if _is_extreme(call):
        return _extreme
    if rule is None or _accumulates(call.arguments):
        return elementwise.function if is_pointwise else probes.probe
    return rule


def _is_extreme(call: Call) -> bool:
    return call["reduce"] in ("amax", "amin") or call["ord"] in (math.inf, -math.inf)


def _extreme(call: Call) -> list[Estimate | None]:
    return [] if call.is_certain else probes.probe(call)
