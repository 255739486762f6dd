"""Cases that tell the scripted runners, through a buffer's name, which fault to act out."""

from runparity import Case, Vector


def scripted(fault, offset=1.0):
    import torch

    class Marked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer(f"do_{fault}", torch.full((3,), offset))

        def forward(self, x):
            return x + getattr(self, f"do_{fault}")

    x = torch.tensor([1.0, 2.0, 3.0])
    return Case(Marked(), [Vector("ordinary", x), Vector("huge", x * 1e6), Vector("tiny", x / 8)])
