"""Softmax, normalisation layers and losses."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ._data import Data
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS, HALVES
from ._operands import NON_FINITE, ChannelsLast, Index, Uniform, Weight
from ._rows import Family

row = Family("normalisation")
# PyTorch's kernels disagree on whether the mean of an infinity is infinite or NaN.
returns_mean = partial(row, skip=["infinity"])
aten = torch.ops.aten

LOGITS = Data(3, 5, 37, std=3, also=["masked", "offset", "constant"])
VOCABULARY = Data(2, 5003, also=["constant"])
# A mean far above the deviation defeats a variance taken as E[x^2] - E[x]^2.
HARD = ("offset", "zeros")
TOKENS, IMAGE = Data(3, 5, 37, also=HARD), Data(3, 6, 5, 7, also=HARD)
GAIN, BIAS = Weight(6, low=0.5, high=1.5), Weight(6)
MEAN, VARIANCE = Weight(6), Weight(6, low=0.25, high=2)

for name, function in {"softmax": torch.softmax, "log_softmax": torch.log_softmax}.items():
    row(name, function, LOGITS, -1, on=ALL_FLOATS)
    row(f"{name}_middle_dim", function, LOGITS, 1, on=F32 + F16)
    row(f"{name}_long", function, VOCABULARY, 1, on=FLOATS)
    row(f"{name}_as_float32", function, LOGITS, -1, torch.float32, on=F16)
    row(f"{name}_of_one", function, Data(5, 1), 1)
row("softmax_0d", torch.softmax, Data(), 0)
row("softmax_empty", torch.softmax, Data(0, 5), 1)
row("softmax_channels_last", torch.softmax, ChannelsLast(IMAGE), 1)
row("softmin", F.softmin, Data(5, 37), 0)

row("layer_norm", F.layer_norm, TOKENS, (37,), Weight(37), Weight(37), on=ALL_FLOATS)
row("layer_norm_plain", F.layer_norm, TOKENS, (37,), on=FLOATS)
row("layer_norm_two_dims", F.layer_norm, TOKENS, (5, 37), Weight(5, 37), eps=1e-12)
row("layer_norm_bias_only", F.layer_norm, TOKENS, (37,), None, Uniform(37), 0.5)
row("layer_norm_long", F.layer_norm, Data(2, 5003, mean=1, also=HARD), (5003,), on=FLOATS)
returns_mean("layer_norm_statistics", aten.native_layer_norm, TOKENS, [37], None, None, 1e-5)
row("rms_norm", F.rms_norm, TOKENS, (37,), Weight(37), 1e-6, on=FLOATS)
row("rms_norm_default_eps", F.rms_norm, TOKENS, (37,), on=FLOATS)
row("rms_norm_long", F.rms_norm, VOCABULARY, (5003,), eps=1e-5, on=HALVES)

row("group_norm", F.group_norm, IMAGE, 3, GAIN, BIAS, on=ALL_FLOATS)
row("group_norm_plain", F.group_norm, Data(2, 6, 19, also=HARD), 1, eps=1e-2)
row("group_norm_channels_last", F.group_norm, ChannelsLast(Data(3, 6, 5, 7)), 2, GAIN, BIAS)
row("group_norm_long", F.group_norm, Data(1, 6, 41, 41, mean=1), 2, GAIN, BIAS, on=HALVES)
returns_mean("group_norm_statistics", aten.native_group_norm, IMAGE, GAIN, None, 3, 6, 35, 2, 1e-5)
row("instance_norm", F.instance_norm, IMAGE, weight=GAIN, bias=BIAS, on=FLOATS)
row("instance_norm_plain", F.instance_norm, Data(2, 6, 19, also=HARD), eps=1e-2)
row("instance_norm_running", F.instance_norm, IMAGE, MEAN, VARIANCE, use_input_stats=False)
row("local_response_norm", F.local_response_norm, IMAGE, 4, 0.5, 0.75, 2.0)


def train_batch_norm(x: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
    """Return the output and the updated running statistics."""
    mean, variance = mean.clone(), variance.clone()
    output = aten._native_batch_norm_legit(x, None, None, mean, variance, True, 0.25, 1e-5)[0]
    return output, mean, variance


row("batch_norm", F.batch_norm, IMAGE, MEAN, VARIANCE, GAIN, BIAS, on=ALL_FLOATS)
row("batch_norm_plain", F.batch_norm, Data(5, 6), MEAN, VARIANCE, eps=0.5)
row("batch_norm_small_variance", F.batch_norm, IMAGE, MEAN, Weight(6, low=0, high=1e-5), GAIN, BIAS)
row("batch_norm_3d", F.batch_norm, Data(1, 6, 2, 3, 5), MEAN, VARIANCE, GAIN, BIAS)
row("batch_norm_channels_last", F.batch_norm, ChannelsLast(IMAGE), MEAN, VARIANCE, GAIN, BIAS)
row("batch_norm_batch_statistics", F.batch_norm, IMAGE, None, None, GAIN, BIAS, True, on=F32 + F16)
returns_mean("batch_norm_training", train_batch_norm, IMAGE, Uniform(6), Uniform(6, low=0.25))
row(
    "batch_norm_core",
    lambda *xs: aten._native_batch_norm_legit_no_training(*xs, 0.1, 1e-3)[0],
    IMAGE,
    GAIN,
    BIAS,
    MEAN,
    VARIANCE,
)
returns_mean(
    "batch_norm_statistics",
    aten._native_batch_norm_legit.no_stats,
    IMAGE,
    GAIN,
    BIAS,
    True,
    0.1,
    1e-3,
)

SCORES, CLASSES = Data(9, 7, std=3), Index(9, high=7)
row("cross_entropy", F.cross_entropy, SCORES, CLASSES, on=F32 + F16)
row("cross_entropy_smoothed", F.cross_entropy, SCORES, CLASSES, label_smoothing=0.25)
row("nll_loss_weighted", F.nll_loss, SCORES, CLASSES, Weight(7, low=0.5), ignore_index=0)
row("mse_loss", F.mse_loss, SCORES, SCORES)
row("huber_loss", F.huber_loss, SCORES, Uniform(9, 7), reduction="none", delta=1.5)
row(
    "binary_cross_entropy_with_logits",
    F.binary_cross_entropy_with_logits,
    *(SCORES, Uniform(9, 7, low=0)),
    reduction="none",
    skip=NON_FINITE,
)
