"""Every operator of the simulator against coremltools' value_inference, or else against torch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from runparity.runners.coreml._simulator.registry import OPERATORS

pytestmark = pytest.mark.coreml

_rng = np.random.default_rng(0)


def f(*shape):
    return _rng.uniform(-3, 3, shape).astype(np.float32)


def i(*values):
    return np.array(values, np.int32)


X, Y, IMAGE = f(2, 3, 4), f(3, 1), f(2, 4, 5, 7)
POSITIVE, UNIT = np.abs(X) + 0.1, X / 3.1
INTS, DIVISORS = i(-7, 7, -8, 9, 2**31 - 1), i(2, -2, 4, 5, 3)
BYTES = _rng.integers(-128, 128, (4, 6)).astype(np.int8)
ROWS = _rng.integers(0, 3, (2, 5, 4)).astype(np.int32)
DISTINCT = np.argsort(f(2, 3, 4), 1)[:, :2].astype(np.int32)
REGION = {"begin": [1, -1, 0], "end": [0, 0, 3], "stride": [1, -1, 2]}


def each(kinds, fed, **constants):
    return [(kind, fed, constants) for kind in kinds.split()]


def blocks(**constants):
    return [("constexpr_blockwise_shift_scale", {}, {"data": BYTES, **constants})]


INFERRED = [
    *each("abs atan ceil cos cosh erf exp exp2 floor round sign sin sinh square", {"x": X}),
    *each("tan tanh relu sigmoid softplus softsign identity shape gelu softmax", {"x": X}),
    *each("reverse flatten2d", {"x": X}),
    *each("relu6", {"x": 3 * X}),
    *each("round", {"x": np.float32([0.5, 1.5, 2.5, -0.5, -1.5])}),
    *each("acos asin atanh", {"x": UNIT}),
    *each("sqrt log rsqrt inverse", {"x": POSITIVE}),
    *each("log rsqrt inverse", {"x": POSITIVE}, epsilon=0.5),
    *each("add sub mul real_div floor_div mod maximum minimum", {"x": X, "y": Y}),
    *each("add sub mul floor_div mod maximum", {"x": INTS, "y": DIVISORS}),
    *each("pow", {"x": POSITIVE, "y": Y}),
    *each("pow", {"x": DIVISORS, "y": np.abs(DIVISORS)}),
    *each("equal not_equal greater greater_equal less less_equal", {"x": INTS % 6, "y": DIVISORS}),
    *each("logical_and logical_or logical_xor", {"x": X > 0, "y": Y.mean() < Y}),
    *each("logical_not non_zero", {"x": X > 0}),
    *each("select", {"cond": X > 0, "a": X, "b": Y}),
    *[("cast", {"x": X * 9}, {"dtype": dtype}) for dtype in ("int32", "int8", "fp16", "bool")],
    *each("cast", {"x": INTS}, dtype="int16"),
    *each("elu leaky_relu threshold thresholded_relu", {"x": X}, alpha=0.3),
    *each("clamped_relu clip linear_activation scaled_tanh", {"x": X}, alpha=0.3, beta=1.2),
    *each("sigmoid_hard", {"x": X}, alpha=0.3, beta=0.4),
    *each("gelu", {"x": X}, mode="TANH_APPROXIMATION"),
    *each("gelu", {"x": X}, mode="SIGMOID_APPROXIMATION"),
    *each("prelu", {"x": IMAGE}, alpha=f(4)),
    *each("softplus_parametric", {"x": IMAGE}, alpha=f(4), beta=f(4)),
    *each("reduce_sum reduce_prod reduce_max reduce_min reduce_mean", {"x": X}, axes=[0, -1]),
    *each("reduce_l1_norm reduce_l2_norm reduce_sum_square", {"x": X}, axes=[1], keep_dims=True),
    *each("reduce_log_sum reduce_log_sum_exp reduce_mean", {"x": POSITIVE}),
    *each("reduce_argmax reduce_argmin argsort cumsum softmax", {"x": X}, axis=1),
    *each("cumsum", {"x": X}, axis=-1, reverse=True),
    *each("topk", {"x": X}, k=2, axis=1, ascending=True),
    *each("topk", {"x": X}, k=3),
    *each("linear", {"x": X}, weight=f(5, 4), bias=f(5)),
    *each("matmul", {"x": X, "y": f(5, 3)}, transpose_x=True, transpose_y=True),
    *each("matmul", {"x": f(3), "y": X[0]}),
    *each("einsum", {}, values=(X, f(4, 3, 5)), equation="chw,whr->chr"),
    *each("layer_norm", {"x": X}, axes=[1, -1], gamma=f(3, 4), beta=f(3, 4), epsilon=0.1),
    *each("scaled_dot_product_attention", {"query": X, "key": X, "value": X, "attn_mask": f(3, 3)}),
    *each("reshape", {"x": X}, shape=[0, -1, 1, 2, 0]),
    *each("expand_dims", {"x": X}, axes=[0, -1]),
    *each("squeeze", {"x": X[:1, :, :1]}, axes=[-1]),
    *each("transpose", {"x": X}, perm=[2, 0, 1]),
    *each("reverse", {"x": X}, axes=[-1]),
    *each("tile", {"x": X}, reps=[2, 1, 3]),
    *each("concat stack", {}, values=(X, -X), axis=-2),
    *each("split", {"x": X}, split_sizes=[1, 3], axis=-1),
    *each("split", {"x": X}, num_splits=3, axis=1),
    *each("pad", {"x": X}, pad=[1, 0, 2, 3], constant_val=7.0),
    *each("pad", {"x": X}, pad=[1, 0, 2, 3], mode="reflect"),
    *each("pad", {"x": X}, pad=[2, 3], mode="replicate"),
    *each("band_part", {"x": X}, lower=1, upper=0),
    *each("fill", {"shape": i(2, 3)}, value=1.5),
    *each("fill_like", {"ref_tensor": X}, value=4),
    *each("range_1d", {}, start=1.0, end=-2.0, step=-0.7),
    *each("slice_by_index", {"x": X}, **REGION, squeeze_mask=[True, False, False]),
    *each("slice_by_index", {"x": X}, **REGION, end_mask=[True, True, False]),
    *each("slice_by_size", {"x": X}, begin=[1, -2, 1], size=[1, 1, -1]),
    *each("gather", {"x": X, "indices": ROWS[0]}, axis=1),
    *each("gather", {"x": X, "indices": ROWS[:, :, 0]}, axis=2, batch_dims=1),
    *each("gather_along_axis", {"x": X, "indices": ROWS}, axis=-2),
    *each(
        "scatter_along_axis",
        {"data": X, "indices": DISTINCT, "updates": f(2, 2, 4)},
        axis=1,
        mode="update",
    ),
    *each("quantize", {"input": X}, scale=POSITIVE[0, 0] / 90, axis=2, output_dtype="int8"),
]

# coremltools evaluates these only on request.
MATERIALISED = [
    *each("dequantize", {}, input=BYTES, scale=f(6), zero_point=BYTES[0], axis=1),
    *each(
        "constexpr_affine_dequantize",
        {},
        quantized_data=BYTES,
        scale=f(4),
        zero_point=BYTES[:, 0],
        axis=0,
    ),
    *blocks(scale=f(4, 2), offset=BYTES[:, :2]),
    *blocks(scale=f(2, 1)),
    *each("constexpr_cast", {}, source_val=X.astype(np.float16), output_dtype="fp32"),
    *each("constexpr_lut_to_dense", {}, indices=BYTES.view(np.uint8), lut=f(2, 1, 256, 1)),
    *each(
        "constexpr_lut_to_dense",
        {},
        indices=BYTES.view(np.uint8),
        lut=f(1, 1, 256, 3),
        vector_axis=0,
    ),
]

t = torch.from_numpy
W, B, W3, WT = f(6, 2, 3, 2), f(6), f(2, 2, 2, 2, 3), f(4, 3, 3, 2)
GRID, THETA, UPDATES = f(2, 3, 3, 2), f(2, 6) / 3, f(2, 5, 4)
PADS = {"pad_type": "custom", "pad": [1, 1, 1, 1]}
POOL = {"kernel_sizes": [2, 3], "strides": [2, 3], **PADS, "ceil_mode": True}
NORMALISED = {"coordinates_mode": "normalized_minus_one_to_one", "padding_value": 0.0}


def row(kind, fed, expected, **constants):
    return kind, fed, constants, expected


def image(kind, expected, **constants):
    return row(kind, {"x": IMAGE}, lambda: expected(t(IMAGE)), **constants)


def resample(mode, padding, torch_padding, align):
    return row(
        "resample",
        {"x": IMAGE, "coordinates": GRID},
        lambda: F.grid_sample(t(IMAGE), t(GRID), mode, torch_padding, align),
        sampling_mode=mode,
        padding_mode=padding,
        align_corners=align,
        **NORMALISED,
    )


def bilinear(align):
    return image(
        "upsample_bilinear",
        lambda x: F.interpolate(x, (7, 4), mode="bilinear", align_corners=align),
        scale_factor_height=1.5,
        scale_factor_width=0.6,
        align_corners=align,
    )


def scatter_along_axis(mode, reduce):
    return row(
        "scatter_along_axis",
        {"data": X, "indices": ROWS, "updates": UPDATES},
        lambda: t(X).scatter_reduce(1, t(ROWS).long(), t(UPDATES), reduce),
        axis=1,
        mode=mode,
    )


AGAINST_TORCH = [
    image("silu", F.silu),
    row("concat", {}, lambda: t(X).repeat_interleave(2, 1), values=(X, X), axis=1, interleave=True),
    image(
        "conv",
        lambda x: F.conv2d(x, t(W), t(B), (2, 1), 1, (1, 2), 2),
        weight=W,
        bias=B,
        strides=[2, 1],
        dilations=[1, 2],
        groups=2,
        **PADS,
    ),
    image(
        "conv",
        lambda x: F.conv2d(F.pad(x, (0, 1, 1, 1)), t(W), groups=2),
        weight=W,
        groups=2,
        pad_type="same",
    ),
    row("conv", {"x": IMAGE[None]}, lambda: F.conv3d(t(IMAGE[None]), t(W3)), weight=W3),
    image(
        "conv_transpose",
        lambda x: F.conv_transpose2d(x, t(WT), t(B), (2, 3), 1, 0, 2, (2, 1)),
        weight=WT,
        bias=B,
        strides=[2, 3],
        dilations=[2, 1],
        groups=2,
        **PADS,
    ),
    image("conv_transpose", lambda x: F.conv_transpose2d(x, t(WT)), weight=WT),
    image("max_pool", lambda x: F.max_pool2d(x, (2, 3), None, 1, ceil_mode=True), **POOL),
    image("avg_pool", lambda x: F.avg_pool2d(x, (2, 3), None, 1, True), **POOL),
    image(
        "avg_pool",
        lambda x: F.avg_pool2d(x, (2, 3), None, 1, True, count_include_pad=False),
        exclude_padding_from_average=True,
        **POOL,
    ),
    image(
        "avg_pool",
        lambda x: F.avg_pool2d(x, 2, ceil_mode=True),
        **{**POOL, "kernel_sizes": [2, 2], "strides": [2, 2], "pad": [0] * 4},
    ),
    image(
        "batch_norm",
        lambda x: F.batch_norm(x, t(B[:4]), t(B[2:] ** 2), t(B[1:5]), t(B[:4]), eps=0.1),
        mean=B[:4],
        variance=B[2:] ** 2,
        gamma=B[1:5],
        beta=B[:4],
        epsilon=0.1,
    ),
    image("instance_norm", lambda x: F.instance_norm(x, weight=t(B[:4])), gamma=B[:4]),
    image("l2_norm", lambda x: F.normalize(x, dim=(1, 2, 3))),
    image("crop", lambda x: x[..., 1:, 2:-1], crop_height=[1, 0], crop_width=[2, 1]),
    image("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), upscale_factor=2),
    row(
        "pixel_unshuffle",
        {"x": IMAGE[..., 1:, 1:]},
        lambda: F.pixel_unshuffle(t(IMAGE[..., 1:, 1:]), 2),
        downscale_factor=np.uint32(2),
    ),
    image(
        "upsample_nearest_neighbor",
        lambda x: F.interpolate(x, scale_factor=(2, 3)),
        scale_factor_height=2,
        scale_factor_width=3,
    ),
    bilinear(True),
    bilinear(False),
    resample("bilinear", "constant", "zeros", False),
    resample("bilinear", "reflection", "reflection", True),
    resample("bilinear", "symmetric", "reflection", False),
    resample("nearest", "border", "border", True),
    row(
        "affine",
        {"x": IMAGE, "transform_matrix": THETA},
        lambda: F.grid_sample(
            t(IMAGE), F.affine_grid(t(THETA).view(2, 2, 3), (2, 4, 3, 6), True), align_corners=True
        ),
        output_height=3,
        output_width=6,
        sampling_mode="bilinear",
        padding_mode="constant",
        align_corners=True,
        **NORMALISED,
    ),
    image("sliding_windows", lambda x: x.unfold(2, 3, 2).transpose(3, 4), axis=2, size=3, stride=2),
    image("cumsum", lambda x: x.cumsum(1) - x, axis=1, exclusive=True),
    image(
        "reshape_like",
        lambda x: x.reshape(8, 35),
        ref_tensors=(f(8, 2), f(1, 35)),
        begins=(0, 1),
        ends=(1, 0),
        end_masks=(False, True),
    ),
    row(
        "one_hot", {"indices": ROWS[0]}, lambda: F.one_hot(t(ROWS[0]).long()), one_hot_vector_size=3
    ),
    row("gather_nd", {"x": X, "indices": i([1, 2], [0, 1])}, lambda: t(X)[[1, 0], [2, 1]]),
    row(
        "scatter",
        {"data": X, "indices": i(3, 0), "updates": X[..., :2]},
        lambda: t(X).index_copy(2, torch.tensor([3, 0]), t(X[..., :2])),
        axis=-1,
        mode="update",
    ),
    row(
        "scatter_nd",
        {"data": X, "indices": i([1, 2], [1, 2]), "updates": X[0, :2]},
        lambda: t(X).index_put(tuple(torch.tensor([[1, 1], [2, 2]])), t(X[0, :2]), True),
        mode="add",
    ),
    scatter_along_axis("add", "sum"),
    scatter_along_axis("mul", "prod"),
    scatter_along_axis("max", "amax"),
    row(
        "slice_update",
        {"x": X, "update": X[:, :, 2:]},
        lambda: t(X).slice_scatter(t(X[:, :, 2:]), 2, 0, 4, 2),
        begin=[0, 0, 0],
        end=[2, 3, 4],
        stride=[1, 1, 2],
    ),
]


def cases(rows):
    return [pytest.param(*row, id=row[0]) for row in rows]


def assert_agree(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        wanted = np.atleast_1d(wanted)
        assert got.shape == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(got, wanted)


def coremltools_outputs(ct, kind, arguments):
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.mil import Function

    # Some value_inference methods write into their inputs.
    copies = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    with Function({}, opset_version=ct.target.iOS18):
        outputs = getattr(mb, kind)(**copies)
    return outputs if isinstance(outputs, list | tuple) else [outputs]


@pytest.mark.parametrize(("kind", "fed", "constants"), cases(INFERRED))
def test_agrees_with_value_inference(ct, simulate, kind, fed, constants):
    expected = [output.val for output in coremltools_outputs(ct, kind, fed | constants)]
    assert_agree(simulate(kind, fed, constants), expected)


@pytest.mark.parametrize(("kind", "fed", "constants"), cases(MATERIALISED))
def test_agrees_with_coremltools_decompression(ct, simulate, kind, fed, constants):
    (output,) = coremltools_outputs(ct, kind, constants)
    assert_agree(simulate(kind, fed, constants), [output.op.materialized_val_inference()])


@pytest.mark.parametrize(("kind", "fed", "constants", "expected"), cases(AGAINST_TORCH))
def test_agrees_with_torch(simulate, kind, fed, constants, expected):
    assert_agree(simulate(kind, fed, constants), [expected().numpy()])


def test_sparse_weights_fill_the_mask_in_order(simulate):
    from coremltools.converters.mil.mil import types

    mask = np.array([[1, 0, 0], [1, 1, 0]]).astype(types.np_uint1_dtype)
    constants = {"nonzero_data": np.float32([5, 6, 7]), "mask": mask}
    assert simulate("constexpr_sparse_to_dense", {}, constants)[0].tolist() == [
        [5, 0, 0],
        [6, 7, 0],
    ]


def test_rnn_agrees_with_torch(simulate):
    layer, h = torch.nn.RNN(4, 5, bias=False).requires_grad_(False), f(3, 5)
    weights = {"weight_ih": layer.weight_ih_l0.numpy(), "weight_hh": layer.weight_hh_l0.numpy()}
    actual = simulate("rnn", {"x": X, "initial_h": h}, {**weights, "output_sequence": True})
    sequence, last = layer(t(X), t(h[None]))
    assert_agree(actual, [sequence.numpy(), last[0].numpy()])


def test_lstm_agrees_with_torch(simulate):
    layer, h, c = torch.nn.LSTM(4, 5, bidirectional=True).requires_grad_(False), f(3, 10), f(3, 10)
    constants = {"direction": "bidirectional", "output_sequence": True}
    for suffix, (ih, hh, bias_ih, bias_hh) in zip(("", "_back"), layer.all_weights, strict=True):
        for name, weight in (("weight_ih", ih), ("weight_hh", hh), ("bias", bias_ih + bias_hh)):
            into, forget, cell, out = weight.chunk(4)
            constants[name + suffix] = torch.cat([into, forget, out, cell]).numpy()
    sequence, last = layer(t(X), tuple(torch.stack(t(state).chunk(2, 1)) for state in (h, c)))
    expected = [sequence, *(torch.cat(list(state), 1) for state in last)]
    actual = simulate("lstm", {"x": X, "initial_h": h, "initial_c": c}, constants)
    assert_agree(actual, [tensor.numpy() for tensor in expected])


def test_every_operator_is_cross_checked():
    checked = {row[0] for row in (*INFERRED, *MATERIALISED, *AGAINST_TORCH)}
    # These three have tests of their own.
    assert set(OPERATORS) - checked == {"constexpr_sparse_to_dense", "lstm", "rnn"}
