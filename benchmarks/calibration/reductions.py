"""Sums, matrix products, convolutions, softmax and the norms."""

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
    honest,
    imprecise,
    in_order,
    in_own_type,
    normal,
    products,
    special,
    tf32,
    truncated,
    uniform,
    widened,
    with_one_changed,
    wrong,
)


def summed(order):
    return lambda x: in_order(order(x)).to(x.dtype)


def in_lanes(x):
    return in_order(in_order(x.unflatten(-1, (-1, 8)).transpose(-1, -2))).to(x.dtype)


def split_in_four(a, b):
    return sum(x @ y for x, y in zip(a.chunk(4, 1), b.chunk(4, 0), strict=True))


def half_accumulator(a, b):
    """Each of 512 steps adds one block of products to a sum that is kept in half precision."""
    return in_own_type(products(a, b).unflatten(-1, (512, -1)).sum(-1).to(a.dtype))


def layer_norm(x, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], eps=eps)


def norm_by_steps(x, correction=0):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (x.var(-1, correction=correction, keepdim=True) + 1e-5).sqrt()


def norm_in_one_pass(x):
    mean = x.mean(-1, keepdim=True)
    scale = ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).rsqrt()
    return x * scale - mean * scale


def softmax_in_order(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers * (1 / in_order(powers)[..., None]).to(x.dtype)


def convolve_by_columns(x, weight):
    columns = F.unfold(widened(x), 3, padding=1)[0]
    return in_order(products(weight.flatten(1), columns)).reshape(1, -1, *x.shape[2:]).to(x.dtype)


def cancelling(rng):
    x = rng.normal(100, std=30, dtype=F64)
    return [torch.cat([x, -x])[rng.permutation(200)]]


def one_large_term(rng):
    return [torch.cat([torch.tensor([2.0**24]), rng.uniform(2047, high=0.9, dtype=F64)])]


PROBLEMS = [
    Problem(
        "sum of 2,048",
        lambda x: x.sum(-1),
        normal((8, 2048)),
        ALL,
        [
            honest("in order", summed(lambda x: x)),
            honest("in eight lanes", in_lanes),
            honest("by magnitude", summed(lambda x: x.gather(-1, x.abs().argsort()))),
            faulty("tail dropped", lambda x: x[:, :-7].sum(-1)),
            imprecise("terms in bfloat16", lambda x: x.bfloat16().to(x.dtype).sum(-1), [F32]),
        ],
    ),
    Problem(
        "sum of a constant",
        lambda x: x.expand(4096).sum(),
        uniform((1,), low=0.6),
        ALL,
        [
            honest("in order", summed(lambda x: x.expand(4096))),
            imprecise(
                "accumulator stalls", lambda x: x.new_tensor(2 / torch.finfo(x.dtype).eps), HALVES
            ),
            faulty("four terms short", lambda x: x.expand(4092).sum(), WIDE),
        ],
    ),
    Problem(
        "sum that cancels",
        torch.sum,
        cancelling,
        ALL,
        [
            honest("in order", summed(lambda x: x)),
            faulty("largest term dropped", lambda x: x.sum() - x.max()),
        ],
    ),
    Problem(
        "small terms after a large one",
        torch.sum,
        one_large_term,
        [F32],
        [
            honest("in order", summed(lambda x: x)),
            honest("in reverse", summed(lambda x: x.flip(0))),
        ],
    ),
    Problem(
        "mean",
        lambda x: x.mean(0),
        uniform((24, 24)),
        USUAL,
        [
            honest("terms scaled first", lambda x: (x * (1 / 24)).sum(0)),
            wrong("other axis", lambda x: x.mean(1)),
            faulty("divides by n - 1", lambda x: x.sum(0) / 23),
        ],
    ),
    Problem(
        "cumsum",
        lambda x: x.cumsum(-1),
        normal((2, 300)),
        USUAL,
        [
            honest("as a matrix product", lambda x: x @ torch.ones(300, 300, dtype=x.dtype).triu()),
            wrong("exclusive", lambda x: x.cumsum(-1) - x),
        ],
    ),
    Problem(
        "variance",
        lambda x: x.var(-1),
        normal((16, 20), mean=1),
        ALL,
        [
            honest("two passes", lambda x: (x - x.mean(-1, keepdim=True)).square().sum(-1) / 19),
            faulty("no correction", lambda x: x.var(-1, correction=0)),
        ],
    ),
    Problem(
        "matmul, K = 4,096",
        torch.matmul,
        normal((6, 4096), (4096, 6)),
        ALL,
        [
            honest("correctly rounded", computed_in(F64, torch.matmul), USUAL),
            honest("in order", lambda a, b: in_order(products(a, b)).to(a.dtype)),
            honest("split in four", split_in_four),
            imprecise("accumulates in half precision", half_accumulator, HALVES),
            imprecise("TF32", lambda a, b: tf32(a) @ tf32(b), [F32]),
            faulty("tail dropped", lambda a, b: a[:, :-8] @ b[:-8]),
        ],
    ),
    Problem(
        "matmul, K = 32",
        torch.matmul,
        normal((48, 32), (32, 48)),
        USUAL,
        [
            honest("products rounded", lambda a, b: in_order(a[:, None] * b.T).to(a.dtype)),
            imprecise(
                "bfloat16 operands",
                lambda a, b: a.bfloat16().to(a.dtype) @ b.bfloat16().to(a.dtype),
                [F32, F16],
            ),
            imprecise(
                "result truncated", lambda a, b: truncated(a.double() @ b.double(), a.dtype), HALVES
            ),
            faulty("one wrong element", lambda a, b: with_one_changed(a @ b, lambda v: v * 1.25)),
        ],
    ),
    Problem(
        "matmul of integers",
        lambda a, b: a @ b,
        lambda rng: [rng.integers(8, 8, high=5).double() for _ in "ab"],
        USUAL,
        [
            honest(
                "operands scaled, where eager is exact",
                lambda a, b: computed_in(F32, lambda a, b: (a / 3) @ b * 3)(a, b),
            ),
            faulty("one off", lambda a, b: a @ b + 1),
        ],
    ),
    Problem(
        "convolution",
        lambda x, w: F.conv2d(x, w, padding=1),
        normal((1, 4, 7, 7), (4, 4, 3, 3)),
        USUAL,
        [
            honest("by columns", convolve_by_columns),
            wrong("kernel flipped", lambda x, w: F.conv2d(x, w.flip(2, 3), padding=1)),
            wrong(
                "edges replicated", lambda x, w: F.conv2d(F.pad(x, (1, 1, 1, 1), "replicate"), w)
            ),
        ],
    ),
    Problem(
        "average pool",
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        normal((1, 2, 9, 9)),
        USUAL,
        [
            honest(
                "as a convolution",
                lambda x: F.conv2d(x, x.new_full((2, 1, 3, 3), 1 / 9), None, 2, 1, groups=2),
            ),
            wrong(
                "padding not counted", lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
            ),
        ],
    ),
    Problem(
        "softmax",
        lambda x: x.softmax(-1),
        normal((16, 16), std=2),
        ALL,
        [
            honest("unfused, in order", softmax_in_order),
            honest("by log_softmax", lambda x: x.log_softmax(-1).exp()),
            wrong("other axis", lambda x: x.softmax(0)),
            wrong("small shares zeroed", lambda x: F.threshold(x.softmax(-1), 1e-3, 0)),
        ],
    ),
    Problem(
        "softmax of large logits",
        lambda x: x.softmax(-1),
        normal((4, 16), mean=200),
        [F32],
        [
            special("maximum not subtracted", lambda x: x.exp() / x.exp().sum(-1, keepdim=True)),
        ],
    ),
    Problem(
        "average pool of small integers",
        lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        lambda rng: [rng.integers(1, 8, 8, low=1, high=4).double()],
        [F32],
        [wrong("divisor ignored", lambda x: F.avg_pool2d(x, 2))],
    ),
    Problem(
        "softmax over 1,500",
        lambda x: x.softmax(-1),
        uniform((1500,), high=0.25),
        [BF16],
        [imprecise("half accumulator", lambda x: x.exp() / in_own_type(x.exp()))],
    ),
    Problem(
        "RMS norm over 1,024",
        lambda x: F.rms_norm(x, (1024,), eps=1e-5),
        uniform((1024,), low=1, high=1.25),
        [BF16],
        [
            imprecise("half accumulator", lambda x: x * (in_own_type(x * x) / 1024).rsqrt()),
            wrong("centred too", lambda x: F.layer_norm(x, (1024,))),
        ],
    ),
    Problem(
        "softmax over 65,536",
        lambda x: x.softmax(-1),
        uniform((2**16,)),
        [F32],
        [
            honest("unfused, in order", softmax_in_order),
            wrong("all zeros", torch.zeros_like),
        ],
    ),
    Problem(
        "layer norm",
        layer_norm,
        normal((8, 24), mean=0.5),
        ALL,
        [
            honest("unfused", norm_by_steps),
            honest("in one pass", lambda x: norm_in_one_pass(widened(x)).to(x.dtype)),
            faulty("variance corrected", lambda x: norm_by_steps(x, correction=1), [*WIDE, F16]),
        ],
    ),
    Problem(
        "layer norm of small inputs",
        layer_norm,
        normal((8, 24), std=1e-3),
        USUAL,
        [
            wrong("epsilon 1e-6", lambda x: layer_norm(x, 1e-6)),
            wrong(
                "epsilon outside the root",
                lambda x: (x - x.mean(-1, True)) / (x.std(-1, False, True) + 1e-5),
            ),
        ],
    ),
    Problem(
        "layer norm with an offset",
        layer_norm,
        normal((8, 24), mean=1000),
        [F32],
        [
            honest("unfused", norm_by_steps),
            faulty("in one pass", norm_in_one_pass),
        ],
    ),
    Problem(
        "layer norm of 1e20",
        layer_norm,
        normal((4, 24), std=1e20),
        [F32, BF16],
        [
            honest("right where eager overflows", computed_in(F64, layer_norm)),
            wrong("half of that", lambda x: computed_in(F64, layer_norm)(x) / 2),
        ],
    ),
    Problem(
        "RMS norm near 1e-4",
        lambda x: F.rms_norm(x, (24,)),
        normal((8, 24), std=1e-4),
        [F32],
        [
            honest("unfused", lambda x: x / (x.square().mean(-1, True) + 2.0**-23).sqrt()),
            wrong("all zeros", torch.zeros_like),
            wrong("float64's epsilon", computed_in(F64, lambda x: F.rms_norm(x, (24,)))),
        ],
    ),
]
