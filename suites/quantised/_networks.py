"""A ResNet, a MobileNet and a transformer, each a few blocks deep."""

import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import Graph, conv_norm

VOCABULARY = 96
_CLASSES, _WIDTH, _HEADS = 10, 64, 4


def resnet() -> nn.Module:
    stem = conv_norm(3, 8, 3, nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    return nn.Sequential(stem, _basic(8, 8, 1), _basic(8, 16, 2), _basic(16, 32, 2), _head(32))


def mobilenet() -> nn.Module:
    stem = conv_norm(3, 8, 3, nn.ReLU6(), stride=2)
    blocks = _inverted(8, 8, 1), _inverted(8, 16, 2), _inverted(16, 16, 1)
    return nn.Sequential(stem, *blocks, conv_norm(16, 32, 1, nn.ReLU6()), _head(32))


def transformer() -> nn.Module:
    ends = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, VOCABULARY)
    return nn.Sequential(nn.Embedding(VOCABULARY, _WIDTH), _Encoder(), _Encoder(), *ends)


def _basic(inputs: int, outputs: int, stride: int) -> nn.Module:
    first = conv_norm(inputs, outputs, 3, nn.ReLU(), stride=stride)
    body = nn.Sequential(first, conv_norm(outputs, outputs, 3))
    shortcut = nn.Identity() if stride == 1 else conv_norm(inputs, outputs, 1, stride=stride)
    return Graph(lambda f, g, x: F.relu(f(x) + g(x)), body, shortcut)


def _inverted(inputs: int, outputs: int, stride: int) -> nn.Module:
    wide = 3 * inputs
    body = nn.Sequential(
        conv_norm(inputs, wide, 1, nn.ReLU6()),
        conv_norm(wide, wide, 3, nn.ReLU6(), stride=stride, groups=wide),
        conv_norm(wide, outputs, 1),
    )
    return Graph(lambda f, x: x + f(x), body) if stride == 1 else body


def _head(width: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, _CLASSES))


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, 2 * _WIDTH),
            nn.GELU(),
            nn.Linear(2 * _WIDTH, _WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, (3 * _HEADS, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        attended = F.scaled_dot_product_attention(query, key, value)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        result: Tensor = x + self.feed_forward(x)
        return result
