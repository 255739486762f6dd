"""The table of operators, and how one says that MIL leaves its answer open.

An operator is a function with MIL's name and parameters. Tensors and numbers arrive as arrays and
strings as strings; the evaluator rounds what it returns to the declared types.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._program import Array

Function = TypeVar("Function", bound=Callable[..., Any])


class Operator(NamedTuple):
    function: Callable[..., Any]
    in_float64: bool


class Either(NamedTuple):
    """Two results that MIL's definition allows. `question` says what it leaves open."""

    first: Any
    second: Any
    question: str


class Undefined(Exception):
    """MIL gives the operator no meaning for these inputs."""


OPERATORS: dict[str, Operator] = {}


def computes(function: Function, name: str = "") -> Function:
    """Register an operator that does arithmetic: its floating inputs arrive as float64."""
    OPERATORS[name or function.__name__.rstrip("_")] = Operator(function, in_float64=True)
    return function


def selects(function: Function, name: str = "") -> Function:
    """Register an operator whose inputs arrive in their own types."""
    OPERATORS[name or function.__name__.rstrip("_")] = Operator(function, in_float64=False)
    return function


def integers(values: Any) -> tuple[int, ...]:
    return tuple(int(value) for value in np.ravel(values))


def along(vector: Any, axis: int, rank: int) -> Array:
    """Shape a scalar or a vector so that it broadcasts along one axis."""
    shape = [1] * rank
    shape[axis] = -1
    return np.reshape(vector, shape)
