"""Arithmetic, library functions, casts and special values."""

import math

import torch
import torch.nn.functional as F

from .problems import (
    ALL,
    BF16,
    F16,
    F32,
    F64,
    HALVES,
    USUAL,
    WIDE,
    Problem,
    computed_in,
    faulty,
    fixed,
    flushed,
    honest,
    imprecise,
    normal,
    special,
    truncated,
    ulps_off,
    uniform,
    with_one_changed,
    wrong,
)

NAN, INF = math.nan, math.inf


def erf_by_abramowitz_and_stegun(x):
    t = 1 / (1 + 0.3275911 * x.abs())
    series = 0.254829592 + t * (
        -0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))
    )
    return (1 - t * series * torch.exp(-x * x)) * x.sign()


def exp_by_polynomial(degree):
    def exp(x):
        power = torch.round(x / math.log(2))
        rest = (x - power * 0.693359375) + power * 2.12194440e-4
        series = torch.ones_like(x)
        for n in range(degree, 0, -1):
            series = 1 + series * rest / n
        return series * torch.exp2(power)

    return exp


def mixed_sizes(rng):
    sizes = 10.0 ** rng.integers(512, low=-2, high=3).double()
    return [rng.normal(512, dtype=F64) * sizes, rng.normal(512, dtype=F64)]


def subnormal(rng):
    return [rng.normal(64, dtype=F64) * torch.tensor([1.0, 1e-39], dtype=F64).repeat(32)]


def near_subnormal(rng):
    return [rng.uniform(64, low=-6e-38, high=6e-38, dtype=F64) for _ in range(2)]


def remainder_by_fmod(a, b):
    rest = flushed(torch.fmod(a, b))
    return torch.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


PROBLEMS = [
    Problem(
        "add",
        torch.add,
        normal((2048,), (2048,)),
        ALL,
        [
            honest("in float64", computed_in(F64, torch.add)),
            imprecise(
                "rounds towards zero", lambda x, y: truncated(x.double() + y, x.dtype), HALVES
            ),
            imprecise("float32 inside", computed_in(F32, torch.add), [F64]),
            wrong("one wrong element", lambda x, y: with_one_changed(x + y, lambda v: v * 1.25)),
        ],
    ),
    Problem(
        "add with alpha",
        lambda x, y: torch.add(x, y, alpha=0.3),
        normal((256,), (256,)),
        ALL,
        [
            honest("unfused", lambda x, y: x + y * 0.3),
            honest("alpha in the tensor's type", lambda x, y: x + y * x.new_tensor(0.3)),
            wrong("alpha dropped", torch.add),
        ],
    ),
    Problem(
        "three addends",
        lambda x, y, z: x + y + z,
        normal((512,), (512,), (512,)),
        ALL,
        [
            honest("regrouped", lambda x, y, z: x + (y + z)),
        ],
    ),
    Problem(
        "multiply-add",
        lambda x, y, z: x * y + z,
        normal((512,), (512,), (512,)),
        USUAL,
        [
            honest("fused", computed_in(F64, lambda x, y, z: x * y + z)),
            honest(
                "float16, declared",
                computed_in(F16, lambda x, y, z: x * y + z),
                [F32],
                compute_dtype="float16",
            ),
            imprecise("float16, not declared", computed_in(F16, lambda x, y, z: x * y + z), [F32]),
            imprecise(
                "bfloat16 for declared float16",
                computed_in(BF16, lambda x, y, z: x * y + z),
                [F32],
                compute_dtype="float16",
            ),
        ],
    ),
    Problem(
        "a product's residue",
        lambda x: x * x - x * x,
        uniform((), low=1, high=2),
        USUAL,
        [
            honest(
                "fused, one element",
                lambda x: (x.double() * x.double() - (x * x).double()).to(x.dtype),
            ),
            wrong("a tenth off", lambda x: x * 0.1),
        ],
    ),
    Problem(
        "multiply, mixed sizes",
        torch.mul,
        mixed_sizes,
        USUAL,
        [
            imprecise("rounds towards zero", lambda x, y: truncated(x.double() * y, x.dtype)),
            imprecise(
                "rounds up",
                lambda x, y: torch.nextafter(
                    x * y, torch.where((x * y).double() < x.double() * y, INF, x * y)
                ),
            ),
            wrong(
                "small elements zeroed", lambda x, y: torch.where((x * y).abs() < 5e-3, 0, x * y)
            ),
        ],
    ),
    Problem(
        "divide",
        torch.div,
        uniform((512,), (512,), low=0.5, high=9),
        ALL,
        [
            honest("by the reciprocal", lambda x, y: x * (1 / y)),
            faulty("by a 12-bit reciprocal", lambda x, y: x * (1 / y).half().to(x.dtype), WIDE),
        ],
    ),
    Problem(
        "exp",
        torch.exp,
        normal((512,), std=2),
        ALL,
        [
            honest("two ULPs high", lambda x: ulps_off(x.double().exp().to(x.dtype), 2)),
            honest("by exp2", lambda x: torch.exp2(x * math.log2(math.e))),
            honest("polynomial of degree 7", computed_in(F32, exp_by_polynomial(7)), USUAL),
            faulty("polynomial of degree 4", exp_by_polynomial(4), WIDE),
        ],
    ),
    Problem(
        "expm1 near zero",
        torch.expm1,
        normal((256,), std=1e-6),
        [F64, F32, BF16],
        [
            honest("by its series", lambda x: x + x * x / 2 + x * x * x / 6),
            faulty("as exp(x) - 1", lambda x: x.exp() - 1),
        ],
    ),
    Problem(
        "log1p near zero",
        torch.log1p,
        normal((256,), std=1e-5),
        [F32, BF16],
        [
            faulty("as log(1 + x)", lambda x: (1 + x).log()),
        ],
    ),
    Problem(
        "tanh",
        torch.tanh,
        normal((512,), std=2),
        USUAL,
        [
            honest("by exponentials", computed_in(F32, lambda x: 1 - 2 / ((2 * x).exp() + 1))),
            wrong("as a clamp", lambda x: x.clamp(-1, 1)),
        ],
    ),
    Problem(
        "sigmoid",
        torch.sigmoid,
        normal((512,), std=2),
        ALL,
        [
            honest("unfused", lambda x: 1 / (1 + (-x).exp())),
            honest("by tanh", lambda x: torch.tanh(x / 2) / 2 + 0.5, WIDE),
            wrong("hard sigmoid", F.hardsigmoid),
        ],
    ),
    Problem(
        "gelu",
        F.gelu,
        normal((512,), std=1.5),
        ALL,
        [
            honest("unfused", lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
            honest(
                "polynomial erf",
                lambda x: 0.5 * x * (1 + erf_by_abramowitz_and_stegun(x / math.sqrt(2))),
                [F32],
            ),
            wrong("tanh form", lambda x: F.gelu(x, approximate="tanh"), WIDE),
            faulty("sigmoid form", lambda x: x * torch.sigmoid(1.702 * x), [F32, F16]),
        ],
    ),
    Problem(
        "rsqrt",
        torch.rsqrt,
        uniform((256,), low=0.01, high=99),
        ALL,
        [
            honest("as 1 / sqrt", lambda x: 1 / x.sqrt()),
            faulty(
                "estimate without refinement",
                lambda x: x.rsqrt().bfloat16().to(x.dtype),
                [F32, F16],
            ),
        ],
    ),
    Problem(
        "pow",
        lambda x: x**2.5,
        uniform((256,), low=0.1, high=9),
        ALL,
        [
            honest("by exp and log", lambda x: (x.log() * 2.5).exp()),
        ],
    ),
    Problem(
        "cast to half and back",
        lambda x: x.half().float(),
        normal((256,)),
        [F32],
        [
            faulty("truncates", lambda x: truncated(x.double(), F16).float()),
            faulty("cast dropped", torch.clone),
        ],
    ),
    Problem(
        "round halves",
        lambda x: torch.round(x * 2),
        fixed([0.25, 0.75, 1.25, -0.25, 1.1]),
        ALL,
        [
            wrong("away from zero", lambda x: torch.trunc(x * 2 + 0.5 * x.sign())),
        ],
    ),
    Problem(
        "fmod",
        torch.fmod,
        lambda rng: [*normal((128,), std=9)(rng), *uniform((128,), low=1, high=3)(rng)],
        WIDE,
        [
            honest("by truncated division", lambda x, y: x - y * (x / y).trunc()),
            wrong("sign of the divisor", torch.remainder),
        ],
    ),
    Problem(
        "equal to a constant",
        lambda x: x == 0.1,
        fixed([0.1, 0.2, 0.1]),
        USUAL,
        [
            wrong("never", lambda x: x > 1),
        ],
    ),
    Problem(
        "nan_to_num",
        torch.nan_to_num,
        fixed([INF, -INF, NAN, 1.5]),
        USUAL,
        [
            wrong("infinity to zero", lambda x: x.nan_to_num(0, 0, 0)),
            special("float64's limits", computed_in(F64, torch.nan_to_num)),
        ],
    ),
    Problem(
        "relu of NaN",
        torch.relu,
        fixed([NAN, -1.0, 2.0]),
        ALL,
        [
            special("drops NaN", lambda x: torch.where(x > 0, x, 0)),
        ],
    ),
    Problem(
        "overflow on the way",
        lambda x: x * x / x,
        uniform((32,), low=200, high=400),
        [F16],
        [
            honest("finite where eager overflows", computed_in(F32, lambda x: x * x / x)),
            wrong("saturates", lambda x: (x * x).clamp(max=65504) / x),
        ],
    ),
    Problem(
        "subnormals",
        lambda x: x * 3,
        subnormal,
        [F32, BF16],
        [
            honest("flushed, declared", lambda x: flushed(flushed(x) * 3), flushes_subnormals=True),
            faulty("flushed, not declared", lambda x: flushed(flushed(x) * 3)),
            wrong("all flushed", torch.zeros_like, flushes_subnormals=True),
        ],
    ),
    Problem(
        "relu of subnormals",
        torch.relu,
        subnormal,
        [F32, BF16],
        [
            honest(
                "compares flushed, returns unflushed",
                lambda x: torch.where(flushed(x) < 0, 0, x),
                flushes_subnormals=True,
            ),
            wrong("the same, not declared", lambda x: torch.where(flushed(x) < 0, 0, x)),
            wrong("does nothing", torch.clone, flushes_subnormals=True),
        ],
    ),
    Problem(
        "floor of a subnormal quotient",
        lambda a, _: a // 3,
        near_subnormal,
        [F32],
        [
            honest("flushed", lambda a, _: flushed(a / 3).floor(), flushes_subnormals=True),
            wrong("flushed, not declared", lambda a, _: flushed(a / 3).floor()),
            wrong("truncates", lambda a, _: (a / 3).trunc(), flushes_subnormals=True),
        ],
    ),
    Problem(
        "subnormal remainder",
        lambda a, b: a % (b.abs() + 2e-38),
        near_subnormal,
        [F32],
        [
            honest(
                "flushed before its sign is read",
                lambda a, b: remainder_by_fmod(a, b.abs() + 2e-38),
                flushes_subnormals=True,
            ),
            wrong("fmod", lambda a, b: a.fmod(b.abs() + 2e-38), flushes_subnormals=True),
        ],
    ),
    Problem(
        "alpha near overflow",
        lambda a, b: torch.sub(a, b, alpha=2),
        uniform((64,), (64,), low=1e38, high=2e38),
        [F32],
        [
            honest("the product overflows", lambda a, b: a - 2 * b),
            wrong("no alpha", torch.sub),
        ],
    ),
    Problem(
        "copy",
        torch.clone,
        normal((64,)),
        WIDE,
        [imprecise("through float16", computed_in(F16, torch.clone))],
    ),
]
