"""Activation functions and clamps."""

import torch
import torch.nn.functional as F

from ._data import Data
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS, I8, I32, I64, INTS, U8
from ._elements import ANY, Each
from ._operands import ChannelsLast, Uniform, Weight
from ._rows import Family

row = Family("activations")
aten = torch.ops.aten

row("relu", torch.relu, ANY, on=ALL_FLOATS + INTS + I8)
row("relu_0d", torch.relu, Each(()))
row("relu_channels_last", torch.relu, ChannelsLast(Data(2, 3, 5, 7)))
row("relu6", F.relu6, ANY, on=FLOATS)
row("leaky_relu", F.leaky_relu, ANY, on=ALL_FLOATS)
row("leaky_relu_steep", F.leaky_relu, ANY, 2.5)
row("leaky_relu_negative_slope", F.leaky_relu, ANY, -0.5)
row("prelu", F.prelu, Each((2, 5, 3, 7)), Weight(5), on=FLOATS)
row("prelu_shared", F.prelu, ANY, Weight(1))
row("rrelu_eval", F.rrelu, ANY, 0.125, 0.5)
row("threshold", F.threshold, ANY, 0.5, -7.0, on=F32 + F16)

row("elu", F.elu, ANY, on=ALL_FLOATS)
row("elu_alpha", F.elu, ANY, alpha=0.25)
row("elu_scales", aten.elu, ANY, 1.5, 2.0, 0.5)
row("selu", F.selu, ANY, on=F32 + F16)
row("celu", F.celu, ANY, alpha=2.0, on=F32 + F16)
row("gelu", F.gelu, ANY, on=ALL_FLOATS)
row("gelu_tanh", F.gelu, ANY, approximate="tanh", on=ALL_FLOATS)
row("sigmoid", torch.sigmoid, ANY, on=ALL_FLOATS + I32)
row("silu", F.silu, ANY, on=ALL_FLOATS)
row("mish", F.mish, ANY, on=FLOATS)
row("softplus", F.softplus, ANY, on=FLOATS)
row("softplus_beta_threshold", F.softplus, ANY, beta=2.0, threshold=3.0)
row("log_sigmoid", F.logsigmoid, ANY, on=FLOATS)
row("softsign", F.softsign, ANY, on=F32 + F16)
row("glu", F.glu, Each((5, 38)), on=FLOATS)
row("glu_first_dim", F.glu, Each((6, 37)), dim=0)

row("hardsigmoid", F.hardsigmoid, ANY, on=FLOATS)
row("hardswish", F.hardswish, ANY, on=FLOATS)
row("hardshrink", F.hardshrink, ANY, 1.5, on=F32 + F16)
row("softshrink", F.softshrink, ANY, 1.5, on=F32 + F16)
row("tanhshrink", F.tanhshrink, ANY)
row("hardtanh", F.hardtanh, ANY, on=ALL_FLOATS)
row("hardtanh_bounds", F.hardtanh, ANY, -2, 3, on=F32 + I32)

row("clamp", torch.clamp, ANY, -2, 3, on=ALL_FLOATS + INTS + I8)
row("clamp_min_only", torch.clamp, ANY, min=1, on=F32 + F16 + I64 + U8)
row("clamp_max_only", torch.clamp, ANY, max=1, on=F32 + F16 + I64)
row("clamp_crossed_bounds", torch.clamp, ANY, 2, -1, on=F32 + I32)
row("clamp_float_bounds", torch.clamp, ANY, -1.5, 2.5, on=I32)
row("clamp_min", torch.clamp_min, ANY, 1e-12)
row("clamp_max", torch.clamp_max, ANY, -0.5)
row("clamp_tensor", torch.clamp, ANY, ANY, ANY, on=FLOATS + I32)
row("clamp_tensor_min_only", torch.clamp, ANY, min=Each((37,)))
row("clamp_tensor_max_only", torch.clamp, ANY, max=Uniform())

row("dropout_eval", F.dropout, Data(5, 37), 0.25, training=False)
row("native_dropout_eval", aten.native_dropout, Data(5, 37), 0.25, False)
