"""How accurate elementwise functions must be, after OpenCL's full profile, TOSA and WebNN."""

from typing import NamedTuple


class Accuracy(NamedTuple):
    """All in ULPs; pairs are for float32 and wider, and for half precision.

    `result` is relative to the result. `argument` is an error of the argument, as range reduction
    makes it. `of_one` is absolute, for functions whose usual formula adds or subtracts 1.
    `of_argument` is relative to the argument, for those that multiply it by such a function.
    """

    result: tuple[float, float]
    argument: tuple[float, float] = (0, 0)
    of_one: tuple[float, float] = (0, 0)
    of_argument: tuple[float, float] = (0, 0)


_EXPONENTIAL = (2, 0.5)

_TABLE = {
    "sqrt": Accuracy((3, 1)),
    "rsqrt reciprocal div": Accuracy((2.5, 1)),
    "leaky_relu _prelu_kernel deg2rad rad2deg ldexp": Accuracy((0.5, 0.5)),
    "exp exp2": Accuracy((4, 2), _EXPONENTIAL),
    "expm1 sinh cosh": Accuracy((4, 2), _EXPONENTIAL),
    "log log2 log10": Accuracy((5, 2), of_one=(0.5, 0)),
    "xlogy": Accuracy((6, 2), of_argument=(1, 0)),
    "log1p special_xlog1py hypot": Accuracy((5, 2)),
    "sin cos tan": Accuracy((5, 2), argument=(1, 0)),
    "asin acos atan atan2 angle": Accuracy((6, 2)),
    "asinh acosh atanh": Accuracy((6, 2), of_one=(1, 0.5)),
    "tanh": Accuracy((16, 2), of_one=(1, 0.5)),
    "sigmoid": Accuracy((34, 3), _EXPONENTIAL, of_one=(0.5, 0.5)),
    "silu": Accuracy((34, 3), _EXPONENTIAL, of_one=(4, 0.5)),
    "erf": Accuracy((16, 4), of_one=(2, 0)),
    "erfc": Accuracy((16, 4), _EXPONENTIAL, of_one=(2, 0.5)),
    "pow": Accuracy((16, 2)),
    "gelu": Accuracy((18, 2), of_argument=(4, 0.5)),
    "mish": Accuracy((18, 4), _EXPONENTIAL, of_argument=(1, 0.5)),
    "hardswish": Accuracy((2, 1), of_argument=(1, 0.5)),
    "hardsigmoid softshrink": Accuracy((2, 1), argument=(1, 0.5)),
    "elu celu softplus log_sigmoid_forward": Accuracy((8, 2), _EXPONENTIAL, of_one=(2, 1)),
}

ACCURACY = {name: accuracy for names, accuracy in _TABLE.items() for name in names.split()}
SPECIAL_FUNCTION = Accuracy((16, 4), _EXPONENTIAL, of_one=(8, 1))
EXACT = Accuracy((0, 0))

# The operand at whose zero the function has a pole.
POLES = {
    **dict.fromkeys(("reciprocal", "rsqrt", "log", "log2", "log10"), "self"),
    "div": "other",
}
