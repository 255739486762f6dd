"""The two ways to deploy a model that writes in place to its last inputs."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

_Model = Callable[..., Tensor | None]


class PassedState(nn.Module):
    """Takes the state as inputs, and returns it after the model's result."""

    def __init__(self, model: _Model, count: int) -> None:
        super().__init__()
        self.model, self.count = model, count

    def forward(self, *inputs: Tensor) -> tuple[Tensor | None, ...]:
        state = [tensor.clone() for tensor in inputs[-self.count :]]
        return self.model(*inputs[: -self.count], *state), *state


class BufferedState(nn.Module):
    """Keeps the state in mutable buffers."""

    def __init__(self, model: _Model, state: Sequence[Tensor]) -> None:
        super().__init__()
        self.model = model
        for index, tensor in enumerate(state):
            self.register_buffer(f"state_{index}", tensor)

    def forward(self, *inputs: Tensor) -> Tensor | None:
        return self.model(*inputs, *self.buffers(recurse=False))
