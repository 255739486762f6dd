"""What a sweep asks of PyTorch, beyond what any case does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from runparity._api.sweeps import Sweep
from runparity._base.errors import UsageError
from runparity._cases.flatten import Call, FlatVector
from runparity._judge.expected import Expected, References
from runparity._judge.ulps import operands_at, spacing

# Far beyond what separates a kernel's vector body from its tail.
_RTOL, _ATOL = 0.05, 0.01
_LONGEST_STEP = 256
_LOST_IN_FLOAT64 = 1e-12
_MOST_CHECKED_FOR_REPEATS = 2**20


def operands_of(vector: FlatVector) -> Sequence[Tensor]:
    return cast("Sequence[Tensor]", vector.calls[0])


def check_elementwise(example: FlatVector, run: Callable[[Call], list[Tensor]]) -> None:
    """PyTorch gets the inputs in other company than the runtime, so company must not matter."""
    operands = tuple(operands_of(example))
    outputs = run(operands)
    if [output.shape for output in outputs] != [operands[0].shape] or outputs[0].is_complex():
        raise UsageError("a sweep's function must return one real tensor, of its inputs' shape.")
    if outputs[0].dtype == torch.float64:
        raise UsageError("float64 is what a sweep measures with. Return a narrower dtype.")
    for place in (slice(0, 1), slice(-1, None)):
        (alone,) = run(tuple(t[place] for t in operands))
        together = outputs[0][place].double()
        if not torch.allclose(alone.double(), together, _RTOL, _ATOL, equal_nan=True):
            raise UsageError(
                "its result for an element depends on the others. Only an elementwise function "
                "can be swept: give this one vectors."
            )


def check_distinct(sweep: Sweep) -> None:
    """An input that came twice would count for one that never ran."""
    keys, count = [], 0
    for vector in sweep:
        key = np.zeros(len(vector.calls[0][0]), np.uint64)
        for operand in vector.calls[0]:
            bits = operand.contiguous().view(torch.uint8).numpy().view(f"u{operand.element_size()}")
            # An odd factor, so that operands beyond 64 bits still count.
            key = key * np.uint64(2 ** (8 * operand.element_size()) + 1) + bits
        keys.append(key)
        if (count := count + len(key)) > _MOST_CHECKED_FOR_REPEATS:
            break
    ordered = np.sort(np.concatenate(keys))
    if repeats := np.count_nonzero(ordered[1:] == ordered[:-1]):
        raise UsageError(
            f"{repeats:,} inputs of the sweep come twice, perhaps since they round to the same "
            "value. Give each once: `tensor.unique()` and `Sweep.every(dtype)` do."
        )


def in_vector_body(module: Callable[..., Sequence[Tensor]]) -> Callable[..., Sequence[Tensor]]:
    """PyTorch's kernels have tails too, and an input's reference must not depend on its place."""

    def padded(*operands: Tensor) -> Sequence[Tensor]:
        count = len(operands[0])
        if not (lacking := -count % _LONGEST_STEP):
            return module(*operands)
        outputs = module(*(torch.cat([t, t[:1].expand(lacking)]) for t in operands))
        return [output[:count] for output in outputs]

    return padded


def for_sweep(sweep: Sweep, vector: FlatVector, references: References) -> References:
    ((expected,),), operands = references, operands_of(vector)
    if sweep.in_float64:
        expected = replace(expected, true=true_results(sweep, operands, expected.eager))
        if vector.category == "ordinary":
            _check_formula(operands, expected)
    # Neighbouring inputs of one function have like errors, which no statistic can average.
    return [[replace(expected, independent=1) if len(operands) == 1 else expected]]


def _check_formula(operands: Sequence[Tensor], expected: Expected) -> None:
    """On ordinary inputs the two may differ by a rounded constant, or by what cancels."""
    assert expected.true is not None
    own = (expected.eager if expected.exact is None else expected.exact).double()
    reach = torch.from_numpy(spacing(own.numpy(), expected.eager.dtype)) + _LOST_IN_FLOAT64
    if (differs := ((expected.true - own).abs() > reach) & own.isfinite()).any():
        at = int(differs.nonzero()[0])
        raise UsageError(
            f"for {', '.join(map(str, operands_at(operands, at)))}, `in_float64` gives "
            f"{expected.true[at].item():.9g} and the module in float64 {own[at].item():.9g}. Make "
            "them the same function."
        )


def true_results(sweep: Sweep, operands: Sequence[Tensor], eager: Tensor) -> Tensor:
    """A formula says nothing of infinite or NaN operands, so PyTorch's answer stands there."""
    assert sweep.in_float64 is not None
    wide = [operand.double() for operand in operands]
    with torch.no_grad():
        true = sweep.in_float64(*wide).double()
    for operand in wide:
        if not operand.sum().isfinite():
            true = torch.where(operand.isfinite(), true, eager.double())
    return true
