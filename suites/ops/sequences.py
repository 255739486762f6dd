"""Attention and recurrent layers."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

from ._data import Data, Mask
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS
from ._operands import NON_FINITE, Given, Uniform
from ._rows import Family, Layer

row = Family("sequences")
# PyTorch's own attention kernels disagree on queries that are not finite.
attend = partial(row, skip=NON_FINITE)
sdpa = F.scaled_dot_product_attention

QUERY, KEY, VALUE = Data(2, 4, 5, 8), Uniform(2, 4, 7, 8), Uniform(2, 4, 7, 8)
SQUARE, SHARED = Uniform(2, 4, 5, 8), Uniform(2, 2, 7, 8)


def bias(blocked: float) -> Given:
    """An additive mask. In the vector "masked", one query may attend to nothing."""
    causal = [[0.0] * (n + 2) + [blocked] * (5 - n) for n in range(5)]
    return Given([[causal]], masked=[[[[blocked] * 7, *causal[1:]]]])


attend("attention", sdpa, QUERY, KEY, VALUE, on=ALL_FLOATS)
attend("attention_causal", sdpa, QUERY, SQUARE, SQUARE, is_causal=True, on=FLOATS)
attend("attention_causal_more_keys", sdpa, QUERY, KEY, VALUE, is_causal=True)
attend("attention_scale", sdpa, QUERY, KEY, VALUE, scale=0.75)
attend("attention_narrow_values", sdpa, QUERY, KEY, Uniform(2, 4, 7, 3))
attend("attention_grouped_queries", sdpa, QUERY, SHARED, SHARED, enable_gqa=True, on=F32 + F16)
attend("attention_3d", sdpa, Data(2, 5, 8), Uniform(2, 7, 8), Uniform(2, 7, 8))
attend("attention_boolean_mask", sdpa, QUERY, KEY, VALUE, Mask(2, 1, 5, 7), on=F32 + F16)
attend("attention_2d_mask", sdpa, QUERY, KEY, VALUE, Mask(5, 7))
attend("attention_bias", sdpa, QUERY, KEY, VALUE, Uniform(1, 4, 5, 7))
attend("attention_infinite_bias", sdpa, QUERY, KEY, VALUE, bias(-math.inf), on=FLOATS)
attend("attention_lowest_bias", sdpa, QUERY, KEY, VALUE, bias(torch.finfo(torch.float32).min))
attend(
    "attention_long",
    sdpa,
    *(Data(1, 1, 1, 8), Uniform(1, 1, 4099, 8), Uniform(1, 1, 4099, 8, low=0)),
    on=FLOATS,
)

TOKENS, MEMORY = Data(2, 5, 8), Uniform(2, 7, 8)
HEADS = Layer(lambda: nn.MultiheadAttention(8, 2, batch_first=True))
PADDING = Given([[False] * 7, [False] * 4 + [True] * 3], torch.bool)
attend("multi_head_attention", HEADS, TOKENS, MEMORY, MEMORY, key_padding_mask=PADDING)

STEPS, STATE = Data(3, 2, 5), Uniform(2, 7)
row("lstm", Layer(lambda: nn.LSTM(5, 7)), STEPS, on=FLOATS)
row("lstm_given_state", Layer(lambda: nn.LSTM(5, 7)), STEPS, (Uniform(1, 2, 7), Uniform(1, 2, 7)))
row("lstm_bidirectional", Layer(lambda: nn.LSTM(5, 7, batch_first=True, bidirectional=True)), STEPS)
row("lstm_two_layers_no_bias", Layer(lambda: nn.LSTM(5, 7, 2, bias=False)), Data(2, 1, 5))
row("lstm_projection", Layer(lambda: nn.LSTM(5, 7, proj_size=3)), STEPS)
row("lstm_cell", Layer(lambda: nn.LSTMCell(5, 7)), Data(2, 5), (STATE, STATE))
row("gru", Layer(lambda: nn.GRU(5, 7)), STEPS, Uniform(1, 2, 7), on=F32 + F16)
row("gru_bidirectional", Layer(lambda: nn.GRU(5, 7, batch_first=True, bidirectional=True)), STEPS)
row("gru_cell", Layer(lambda: nn.GRUCell(5, 7)), Data(2, 5), STATE)
row("rnn_tanh", Layer(lambda: nn.RNN(5, 7)), STEPS)
row("rnn_relu", Layer(lambda: nn.RNN(5, 7, nonlinearity="relu")), STEPS)
