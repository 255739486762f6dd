"""Arithmetic, comparisons, casts and activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._program import Array
from .registry import Either, Undefined, along, computes, selects


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def _shifted(x: Array, epsilon: Array) -> Array:
    """MIL adds epsilon as a step of its own, so log(x + 1) is no log1p."""
    return np.asarray(x + epsilon, np.float64)


def _special(function: Callable[[torch.Tensor], torch.Tensor], x: Any) -> Array:
    """NumPy has no error function, so the float64 one of torch's maths library stands in."""
    return function(torch.from_numpy(np.array(x))).numpy()


def _register(register: Callable[..., object], table: dict[str, Callable[..., Any]]) -> None:
    for name, function in table.items():
        register(function, name)


_register(
    computes,
    {
        "acos": lambda x: np.arccos(x),
        "asin": lambda x: np.arcsin(x),
        "atan": lambda x: np.arctan(x),
        "atanh": lambda x: np.arctanh(x),
        "cos": lambda x: np.cos(x),
        "cosh": lambda x: np.cosh(x),
        "erf": lambda x: _special(torch.erf, x),
        "exp": lambda x: np.exp(x),
        "exp2": lambda x: np.exp2(x),
        "sin": lambda x: np.sin(x),
        "sinh": lambda x: np.sinh(x),
        "sqrt": lambda x: np.sqrt(x),
        "square": lambda x: x * x,
        "tan": lambda x: np.tan(x),
        "tanh": lambda x: np.tanh(x),
        "add": lambda x, y: x + y,
        "sub": lambda x, y: x - y,
        "mul": lambda x, y: x * y,
        "clamped_relu": lambda x, alpha, beta: np.minimum(beta, np.where(x >= 0, x, alpha * x)),
        "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        "leaky_relu": lambda x, alpha: np.where(x >= 0, x, alpha * x),
        "linear_activation": lambda x, alpha, beta: alpha * x + beta,
        "prelu": lambda x, alpha: np.where(x > 0, x, along(alpha, 1, x.ndim) * x),
        "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
        "sigmoid": sigmoid,
        "sigmoid_hard": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        "silu": lambda x: x * sigmoid(x),
        "softplus": _softplus,
        "softsign": lambda x: x / (1 + np.abs(x)),
    },
)
_register(
    selects,
    {
        "abs": lambda x: np.abs(x),
        "ceil": lambda x: np.ceil(x),
        "clip": lambda x, alpha, beta: np.minimum(np.maximum(x, alpha), beta),
        "floor": lambda x: np.floor(x),
        "inverse": lambda x, epsilon: 1 / _shifted(x, epsilon),
        "log": lambda x, epsilon: np.log(_shifted(x, epsilon)),
        "rsqrt": lambda x, epsilon: 1 / np.sqrt(_shifted(x, epsilon)),
        "relu": lambda x: np.maximum(x, 0),
        "relu6": lambda x: np.clip(x, 0, 6),
        "round": lambda x: np.round(x),
        "threshold": lambda x, alpha: np.maximum(x, alpha),
        "equal": lambda x, y: x == y,
        "not_equal": lambda x, y: x != y,
        "greater": lambda x, y: x > y,
        "greater_equal": lambda x, y: x >= y,
        "less": lambda x, y: x < y,
        "less_equal": lambda x, y: x <= y,
        "logical_and": lambda x, y: x & y,
        "logical_or": lambda x, y: x | y,
        "logical_xor": lambda x, y: x ^ y,
        "logical_not": lambda x: ~x,
        "select": lambda cond, a, b: np.where(cond, a, b),
    },
)


# For the next four, the written definition and coremltools' own evaluation disagree on NaN.
@selects
def maximum(x: Array, y: Array) -> Either:
    return Either(np.maximum(x, y), np.where(x > y, x, y), "the maximum of NaN and a number")


@selects
def minimum(x: Array, y: Array) -> Either:
    return Either(np.minimum(x, y), np.where(x > y, y, x), "the minimum of NaN and a number")


@selects
def sign(x: Array) -> Either:
    return Either(np.sign(x), np.sign(np.nan_to_num(x)), "the sign of NaN")


@selects
def thresholded_relu(x: Array, alpha: Array) -> Either:
    kept, zeroed = np.where(x < alpha, 0, x), np.where(x >= alpha, x, 0)
    return Either(kept, zeroed, "whether NaN passes a threshold")


def _quotient(result: Any, divisor: Array) -> Any:
    if divisor.dtype.kind == "f":
        return result
    return Either(result, np.where(divisor == 0, -1, result), "integer division by zero")


@computes
def floor_div(x: Array, y: Array) -> Any:
    return _quotient(x // y, y)


@computes
def mod(x: Array, y: Array) -> Any:
    return _quotient(x % y, y)


@computes
def real_div(x: Array, y: Array) -> Any:
    if y.dtype.kind == "f":
        return x / y
    return _quotient(np.where(y == 0, 0, np.trunc(x / y)).astype(np.int64), y)


@computes
def pow_(x: Array, y: Array) -> Any:
    if y.dtype.kind != "f" and (y < 0).any():
        raise Undefined("an integer to a negative power")
    # np.power takes a square root for a single 0.5, which differs at -inf.
    return np.float_power(x, y) if y.dtype.kind == "f" else np.power(x, y)


@selects
def cast(x: Array, dtype: str) -> Any:
    if x.dtype.kind != "f" or "int" not in dtype:
        return x
    limits = np.iinfo(dtype)
    whole = np.trunc(x.astype(np.float64))
    saturated = np.clip(np.nan_to_num(whole), limits.min, limits.max)
    other = np.where(saturated == whole, whole, np.where(saturated == 0, limits.max, 0))
    return Either(saturated, other, f"a cast to {dtype} of a number that it cannot hold")


@computes
def gelu(x: Array, mode: str = "EXACT") -> Any:
    # Each is x times a distribution function, written so that its lower tail does not cancel.
    if mode == "EXACT":
        return x * _special(torch.erfc, -x / math.sqrt(2)) / 2
    if mode == "TANH_APPROXIMATION":
        return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    if mode == "SIGMOID_APPROXIMATION":
        return x * sigmoid(1.702 * x)
    raise Undefined(f"the mode {mode}")


@computes
def softplus_parametric(x: Array, alpha: Array, beta: Array) -> Any:
    return along(alpha, 1, x.ndim) * _softplus(along(beta, 1, x.ndim) * x)
