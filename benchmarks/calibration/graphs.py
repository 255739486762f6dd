"""Small models, data movement, open answers and state."""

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
    Problem,
    computed_in,
    faulty,
    honest,
    in_order,
    normal,
    products,
    tf32,
    ulps_off,
    with_one_changed,
    wrong,
)


def mlp(x, *weights, matmul=torch.matmul, activation=F.gelu):
    for weight in weights[:-1]:
        x = activation(matmul(x, weight / 8))
    return matmul(x, weights[-1] / 8)


def mlp_with(**parts):
    return lambda *inputs: mlp(*inputs, **parts)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_by_steps(q, k, v, diagonal=1, scale=None):
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(diagonal)
    return scores.masked_fill(hidden, -math.inf).softmax(-1) @ v


def conv_and_norm(x, weight, mean, spread):
    return F.batch_norm(F.conv2d(x, weight), mean, spread.abs() + 0.5)


def norm_folded_in(x, weight, mean, spread):
    scale = (spread.abs().double() + 0.5 + 1e-5).rsqrt()
    folded = (weight * scale.view(-1, 1, 1, 1)).to(x.dtype)
    return F.conv2d(x, folded, (-mean * scale).to(x.dtype))


def running_statistics(x, mean, spread):
    mean, variance = mean.clone(), spread.abs()
    F.batch_norm(x, mean, variance, training=True, momentum=0.3)
    return mean, variance


def updated(x, mean, spread, correction=1, momentum=0.3):
    variance, batch_mean = torch.var_mean(x, (0, 2), correction=correction)
    return mean.lerp(batch_mean, momentum), (1 - momentum) * spread.abs() + momentum * variance


def on_steps(rng):
    """Half of the values lie on an edge between two steps of 0.1."""
    return [(rng.integers(256, low=-40, high=40).double() / 2) * 0.1]


def quantise(x):
    return torch.round(x / 0.1).to(torch.int8)


def tied(rng):
    return [rng.integers(8, 12, high=3).double()]


def last_of_ties(x):
    values, indices = x.flip(-1).sort(dim=-1, descending=True, stable=True)
    return values[:, :3], (x.shape[-1] - 1 - indices)[:, :3]


def running_mean(stale=False, forgets=False):
    class RunningMean(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("state", torch.ones(32, dtype=BF16))

        def forward(self, x):
            old = torch.ones_like(x) if forgets else self.state.to(x.dtype)
            self.state = old * 0.9 + x * 0.1
            return old if stale else self.state

    return RunningMean


def running_lerp():
    state = []

    def step(x):
        state.append(torch.lerp(state[-1] if state else torch.ones_like(x), x, 0.1))
        return state[-1]

    return step


PROBLEMS = [
    Problem(
        "running statistics",
        running_statistics,
        normal((2, 8, 5), (8,), (8,)),
        [F64, F32, F16],
        [
            honest("step by step", updated),
            faulty("biased variance", lambda *xs: updated(*xs, correction=0)),
            wrong("momentum reversed", lambda *xs: updated(*xs, momentum=0.7)),
        ],
    ),
    Problem(
        "MLP",
        mlp,
        normal((8, 64), (64, 64), (64, 64), (64, 64), (64, 16)),
        USUAL,
        [
            honest("correctly rounded", computed_in(F64, mlp)),
            honest("in order", mlp_with(matmul=lambda a, b: in_order(products(a, b)).to(a.dtype))),
            honest("float16, declared", computed_in(F16, mlp), [F32], compute_dtype="float16"),
            # In a model, lost digits cannot be told from other weights.
            faulty("TF32", mlp_with(matmul=lambda a, b: tf32(a) @ tf32(b)), [F32]),
            faulty("bfloat16 inside", computed_in(BF16, mlp), [F32, F16]),
            faulty(
                "tanh GELU", mlp_with(activation=lambda x: F.gelu(x, approximate="tanh")), [F32]
            ),
            wrong("ReLU for GELU", mlp_with(activation=F.relu), [F32, F16]),
        ],
    ),
    Problem(
        "causal attention",
        attention,
        normal(*[(1, 2, 8, 16)] * 3),
        USUAL,
        [
            honest("unfused", attention_by_steps),
            honest("correctly rounded", computed_in(F64, attention)),
            wrong("mask one too wide", lambda *qkv: attention_by_steps(*qkv, diagonal=2)),
            wrong("mask one too narrow", lambda *qkv: attention_by_steps(*qkv, diagonal=0)),
            faulty("scale 1 / d", lambda *qkv: attention_by_steps(*qkv, scale=1 / 16)),
        ],
    ),
    Problem(
        "convolution and batch norm",
        conv_and_norm,
        normal((1, 3, 6, 6), (4, 3, 3, 3), (4,), (4,)),
        USUAL,
        [
            honest("folded", norm_folded_in),
            wrong("mean ignored", lambda x, w, m, s: norm_folded_in(x, w, m * 0, s)),
        ],
    ),
    Problem(
        "bilinear resize",
        lambda x: F.interpolate(x, (9, 11), mode="bilinear"),
        normal((1, 1, 5, 7)),
        USUAL,
        [
            honest(
                "in float64", computed_in(F64, lambda x: F.interpolate(x, (9, 11), mode="bilinear"))
            ),
            wrong(
                "corners aligned",
                lambda x: F.interpolate(x, (9, 11), mode="bilinear", align_corners=True),
            ),
        ],
    ),
    Problem(
        "transpose and join",
        lambda x: torch.cat([x.T, x.flip(0)]),
        normal((9, 9)),
        ALL,
        [
            honest("by gathering", lambda x: torch.cat([x.T, x[torch.arange(8, -1, -1)]])),
            wrong(
                "one element one ULP off",
                lambda x: with_one_changed(torch.cat([x.T, x.flip(0)]), lambda v: ulps_off(v, 1)),
            ),
            faulty(
                "through float16",
                computed_in(F16, lambda x: torch.cat([x.T, x.flip(0)])),
                [F64, F32],
            ),
        ],
    ),
    Problem(
        "quantise on the edges",
        quantise,
        on_steps,
        [F32],
        [
            honest("by the reciprocal", lambda x: torch.round(x * 10).to(torch.int8)),
            wrong("zero point off by one", lambda x: quantise(x) + 1),
        ],
    ),
    Problem(
        "quantise, then multiply",
        lambda x: quantise(x).view(8, 32).float() @ x.view(32, 8),
        on_steps,
        [F32],
        [
            honest("by the reciprocal", lambda x: torch.round(x * 10).view(8, 32) @ x.view(32, 8)),
            wrong("scale doubled", lambda x: torch.round(x * 5).view(8, 32) @ x.view(32, 8)),
        ],
    ),
    Problem(
        "threshold of a product",
        lambda x, y: x * y > 0.5,
        normal((4096,), (4096,)),
        HALVES,
        [
            honest("in float32", computed_in(F32, lambda x, y: x * y > 0.5)),
            wrong("threshold 0.55", lambda x, y: x * y > 0.55),
        ],
    ),
    Problem(
        "top 3 with ties",
        lambda x: x.topk(3),
        tied,
        [F32, BF16],
        [
            honest("last of the ties", last_of_ties),
            wrong(
                "an index repeated", lambda x: (x.topk(3).values, x.topk(3).indices[:, [0, 0, 2]])
            ),
            wrong(
                "indices of the smallest",
                lambda x: (x.topk(3).values, x.topk(3, largest=False).indices),
            ),
        ],
    ),
    Problem(
        "argmax with ties",
        lambda x: x.argmax(-1),
        tied,
        [F32],
        [
            wrong("last of the ties", lambda x: last_of_ties(x)[1][:, 0]),
        ],
    ),
    Problem(
        "argmax of logits",
        lambda x, w: (x @ w).argmax(-1),
        normal((256, 16), (16, 16)),
        HALVES,
        [
            honest("in float32", computed_in(F32, lambda x, w: (x @ w).argmax(-1))),
            wrong("last four classes ignored", lambda x, w: (x @ w)[:, :-4].argmax(-1)),
        ],
    ),
    Problem(
        "running mean",
        running_mean(),
        normal((32,)),
        USUAL,
        calls=4,
        variants=[
            honest("by lerp", running_lerp),
            wrong("stale state", running_mean(stale=True)),
            wrong("state forgotten", running_mean(forgets=True)),
        ],
    ),
]
