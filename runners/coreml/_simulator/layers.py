"""Matrix products, attention, norms and recurrent layers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._program import Array
from .elementwise import sigmoid
from .registry import along, computes, integers

_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
}


@computes
def linear(x: Array, weight: Array, bias: Any = 0) -> Any:
    return x @ weight.T + bias


@computes
def matmul(x: Array, y: Array, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return x @ y


@computes
def einsum(values: Sequence[Array], equation: str) -> Any:
    return np.einsum(equation, *values)


@computes
def softmax(x: Array, axis: Any = -1) -> Any:
    weights = np.exp(x - x.max(int(axis), keepdims=True, initial=-np.inf))
    return weights / weights.sum(int(axis), keepdims=True)


@computes
def scaled_dot_product_attention(
    query: Array, key: Array, value: Array, attn_mask: Array | None = None
) -> Any:
    scores = query @ key.swapaxes(-1, -2) / math.sqrt(query.shape[-1])
    if attn_mask is not None:
        scores += np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
    return softmax(scores) @ value


def _standardised(x: Array, axes: tuple[int, ...], epsilon: Array) -> Any:
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)


def _by_channel(x: Array, gamma: Any, beta: Any) -> Any:
    return x * along(gamma, 1, x.ndim) + along(beta, 1, x.ndim)


@computes
def layer_norm(
    x: Array, epsilon: Array, axes: Array | None = None, gamma: Any = 1, beta: Any = 0
) -> Any:
    over = tuple(axis % x.ndim for axis in integers(range(x.ndim) if axes is None else axes))
    shape = [size if axis in over else 1 for axis, size in enumerate(x.shape)]
    gamma, beta = (np.reshape(term, shape) if np.ndim(term) else term for term in (gamma, beta))
    return _standardised(x, over, epsilon) * gamma + beta


@computes
def instance_norm(x: Array, epsilon: Array, gamma: Any = 1, beta: Any = 0) -> Any:
    return _by_channel(_standardised(x, tuple(range(2, x.ndim)), epsilon), gamma, beta)


@computes
def batch_norm(
    x: Array, mean: Array, variance: Array, epsilon: Array, gamma: Any = 1, beta: Any = 0
) -> Any:
    centred = x - along(mean, 1, x.ndim)
    return _by_channel(centred / along(np.sqrt(variance + epsilon), 1, x.ndim), gamma, beta)


@computes
def l2_norm(x: Array, epsilon: Array) -> Any:
    return x / np.sqrt((x * x).sum((-3, -2, -1), keepdims=True) + epsilon)


def _scan(
    step: Callable[..., list[Array]], x: Array, state: list[Array], backwards: bool, whole: Any
) -> list[Array]:
    """Return the hidden states (all of them if `whole`, else the last), then the final state."""
    hidden = []
    for row in x[::-1] if backwards else x:
        state = step(row, *state)
        hidden.append(state[0])
    sequence = np.stack(hidden if whole else hidden[-1:])
    return [sequence[::-1] if backwards else sequence, *state]


@computes
def rnn(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    direction: str,
    output_sequence: Any,
    activation: str,
    bias: Any = 0,
) -> list[Array]:
    def step(row: Array, h: Array) -> list[Array]:
        return [_ACTIVATIONS[activation.lower()](row @ weight_ih.T + h @ weight_hh.T + bias)]

    return _scan(step, x, [initial_h], direction == "reverse", output_sequence)


@computes
def lstm(
    x: Array,
    initial_h: Array,
    initial_c: Array,
    direction: str,
    output_sequence: Any,
    recurrent_activation: str,
    cell_activation: str,
    activation: str,
    **weights: Array,
) -> list[Array]:
    if any(name.startswith(("peephole", "clip")) for name in weights):
        raise NotImplementedError("peepholes and clipping, which PyTorch has no use for")
    gate, cell, out = (
        _ACTIVATIONS[name.lower()] for name in (recurrent_activation, cell_activation, activation)
    )

    def one_way(suffix: str, h: Array, c: Array, backwards: bool) -> list[Array]:
        def step(row: Array, h: Array, c: Array) -> list[Array]:
            total = row @ weights[f"weight_ih{suffix}"].T + h @ weights[f"weight_hh{suffix}"].T
            i, f, o, z = np.split(total + weights.get(f"bias{suffix}", 0), 4, axis=-1)
            c = gate(f) * c + gate(i) * cell(z)
            return [gate(o) * out(c), c]

        return _scan(step, x, [h, c], backwards, output_sequence)

    if direction != "bidirectional":
        return one_way("", initial_h, initial_c, direction == "reverse")
    (h, h_back), (c, c_back) = np.split(initial_h, 2, -1), np.split(initial_c, 2, -1)
    both = zip(one_way("", h, c, False), one_way("_back", h_back, c_back, True), strict=True)
    return [np.concatenate(pair, -1) for pair in both]
