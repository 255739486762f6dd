"""Small models with the shapes of large ones."""

import torch
from torch import nn


def _settled(model):
    """Default weights would make a norm do nothing, and hide it."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.3)
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(std=0.2)
            module.running_var.uniform_(0.1, 0.3)
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.bias, std=0.2)
    return model.eval().requires_grad_(False)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)
        self.act = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)

    def forward(self, x):
        y = self.bn2(self.conv2(self.act(self.bn1(self.conv1(x)))))
        y += x
        return y.relu()


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, 2)
        self.blocks = nn.Sequential(Residual(), Residual())
        self.head = nn.Linear(16, 24)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x).relu()).mean((2, 3)))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.query, self.key = nn.LayerNorm(32), nn.Linear(32, 32), nn.Linear(32, 32)
        self.value, self.out = nn.Linear(32, 32), nn.Linear(32, 32)
        self.up, self.act, self.down = nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32)
        self.scale = 0.25

    def forward(self, x):
        normed = self.norm(x)
        q, k, v = (
            each(normed).unflatten(-1, (2, 16)).transpose(1, 2)
            for each in (self.query, self.key, self.value)
        )
        weights = (q @ k.transpose(2, 3) * self.scale).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        return x + self.down(self.act(self.up(x)))


def vision():
    torch.manual_seed(0)
    return _settled(Vision()), (torch.randn(1, 3, 25, 25),)


def text():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 32), Attending(), Attending(), nn.Linear(32, 20))
    return _settled(model), (torch.randint(50, (1, 24)),)


class QuarticNorm(nn.Module):
    """ONNX Runtime takes it for a layer norm, whatever the exponent."""

    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.rand(16) + 0.5), nn.Parameter(torch.randn(16))

    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        spread = (centred.pow(4).mean(-1, keepdim=True) + 1e-5).sqrt()
        return centred / spread * self.weight + self.bias


def misfused():
    torch.manual_seed(0)
    layers = nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16), QuarticNorm(), nn.Linear(16, 8)
    return _settled(nn.Sequential(*layers)), (torch.randn(1, 8, 16),)
