"""Small convolutional models with drawn weights."""

import torch
from torch import nn
from torch.nn import functional

from runparity import Rng


class _Residual(nn.Module):
    def __init__(self, inner: int, outer: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*_unit(inner, outer, 3, stride), *_unit(outer, outer, 3)[:2])
        self.skip = nn.Sequential(*_unit(inner, outer, 1, stride)[:2] if stride > 1 else [])

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


def _unit(inner, outer, kernel, stride=1, groups=1, activation=nn.ReLU):
    conv = nn.Conv2d(inner, outer, kernel, stride, kernel // 2, groups=groups)
    return [conv, nn.BatchNorm2d(outer), activation()]


def _classifier(*body: nn.Module, width: int):
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 40)]
    return _with_images(nn.Sequential(*body, *head))


def _with_images(model: nn.Module):
    images = Rng(1).normal(8, 3, 32, 32)
    # A momentum of None makes the statistics those of these images, as training would.
    for norm in (part for part in model.modules() if isinstance(part, nn.BatchNorm2d)):
        norm.momentum = None
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.normal_(norm.bias, std=0.3)
    with torch.no_grad():
        model.train()(images)
    return model.eval(), [[(pair,)] for pair in images[:6].split(2)]


def resnet():
    widths = [(16, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)]
    return _classifier(*_unit(3, 16, 3), *(_Residual(*each) for each in widths), width=64)


def mobilenet():
    blocks = [
        nn.Sequential(
            *_unit(inner, 4 * inner, 1, activation=nn.ReLU6),
            *_unit(4 * inner, 4 * inner, 3, stride, 4 * inner, nn.ReLU6),
            *_unit(4 * inner, outer, 1)[:2],
        )
        for inner, outer, stride in [(16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 48, 2)]
    ]
    return _classifier(*_unit(3, 16, 3, activation=nn.ReLU6), *blocks, width=48)


class _Detector(nn.Module):
    """One anchor for each cell of an 8 by 8 grid, as in RetinaNet before its suppression."""

    _CLASSES, _KEPT, _STRIDE = 5, 20, 4

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(*_unit(3, 16, 3, 2), _Residual(16, 32, 2), _Residual(32, 32, 1))
        self.classes = nn.Conv2d(32, self._CLASSES, 3, padding=1)
        self.offsets = nn.Conv2d(32, 4, 3, padding=1)
        nn.init.normal_(self.classes.weight, std=0.06)
        # Otherwise the mean of the features makes one class win everywhere.
        self.classes.weight.data -= self.classes.weight.data.mean((2, 3), keepdim=True)
        nn.init.constant_(self.classes.bias, -2.0)
        side = (torch.arange(8) + 0.5) * self._STRIDE
        self.register_buffer("anchors", torch.cartesian_prod(side, side))

    def forward(self, images):
        features = self.body(images)
        logits, offsets = (head(features).flatten(2).mT for head in (self.classes, self.offsets))
        centres = self.anchors + self._STRIDE * offsets[..., :2]
        halves = self._STRIDE * offsets[..., 2:].exp()
        boxes = torch.cat([centres - halves, centres + halves], -1)
        scores, best = logits.sigmoid().flatten(1).topk(self._KEPT)
        cells = (best // self._CLASSES)[..., None].expand(-1, -1, 4)
        return scores, best % self._CLASSES, boxes.gather(1, cells)


def detector():
    return _with_images(_Detector())


class _Dilated(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.wide = nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation)
        self.narrow = nn.Conv1d(width, width, 3, padding=1)

    def forward(self, x):
        return x + self.narrow(functional.leaky_relu(self.wide(functional.leaky_relu(x, 0.1)), 0.1))


def vocoder():
    """As HiFi-GAN: 12 frames of a spectrogram become 192 samples."""
    layers: list[nn.Module] = [nn.Conv1d(20, 64, 7, padding=3)]
    for width in (32, 16):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 8, 4, padding=2)]
        layers += [_Dilated(width, dilation) for dilation in (1, 3, 5)]
    model = nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(16, 1, 7, padding=3), nn.Tanh())
    # With the default weights the signal fades, and the output is little but biases.
    for weight in (each for each in model.parameters() if each.dim() > 1):
        weight.data *= 1.7
    return model.eval(), [[(frames,)] for frames in Rng(7).normal(3, 1, 20, 12)]
