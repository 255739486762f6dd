"""Small graphs that no single `torch.nn` layer gives."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


class Graph(nn.Module):
    """Calls `function` with the layers, and then the inputs."""

    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*self.layers, *inputs)


def conv_norm(
    inputs: int, outputs: int, kernel: int, *after: nn.Module, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *after)
