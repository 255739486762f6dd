"""PyTorch, but never above the float32 before 1. The bundle of format 2 is this runner's."""

from runparity.runners.pytorch import Eager


class Short(Eager):
    name = "short"

    def load(self, folder):
        run = super().load(folder)
        return lambda *inputs: [y.clamp(max=1 - 2**-24) for y in run(*inputs)]
