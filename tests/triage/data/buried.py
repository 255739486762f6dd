"""Cases for the faults in faulty_runners.py, and for real ones."""

import torch
from torch import nn

from runparity import Case, Previous, Rng, Vector, case


def blend(x, y):
    return torch.add(x, y, alpha=3)


class Block(nn.Module):
    def __init__(self, is_odd_one):
        super().__init__()
        self.linear, self.is_odd_one = nn.Linear(16, 16), is_odd_one

    def forward(self, x):
        y = torch.tanh(self.linear(x)) / 4
        return blend(x, y) if self.is_odd_one else x - y


class Stack(nn.Module):
    def __init__(self, depth, odd_one):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(index == odd_one) for index in range(depth)))

    def forward(self, *, x, flip):
        return {"y": -self.blocks(x) if flip else self.blocks(x)}


@case(dtypes=["float32", "float16"], params={"short": {"depth": 3}, "long": {"depth": 50}})
def stack(dtype, depth):
    rng = Rng(0)
    model = rng.initialise(Stack(depth, odd_one=depth * 2 // 3)).to(dtype)
    scales = {"ordinary": 1.0, "tiny": 1e-2}
    vectors = [
        Vector(name, {"x": rng.normal(5, 16, std=std, dtype=dtype), "flip": False})
        for name, std in scales.items()
    ]
    return Case(model, vectors)


def noise(*shape):
    return Rng(1).normal(*shape)


@case
def fine():
    return torch.tanh, (noise(4),)


@case
def fused():
    return (lambda x: (-x.tanh()).cos().relu() - x), (noise(6),)


@case
def spoilt():
    return (lambda x: (x.asin(), x.acos())), (noise(6).tanh(),)


@case
def traced():
    """As PT2E leaves a model."""
    model = Rng(0).initialise(Stack(2, odd_one=1).blocks)
    return torch.export.export(model, (noise(5, 16),)).module(), (noise(5, 16),)


@case
def drift():
    def shrink(x):
        for _ in range(40):
            x = x * 0.99
        return x

    return shrink, (noise(1),)


@case
def crash():
    return (lambda x: x.tanh().erf().sin()), (noise(3, 4),)


@case
def refusal():
    return (lambda x: x.tanh().cumsum(0).sin().cumprod(0)), (noise(3, 4),)


@case
def layout():
    image = noise(2, 3, 4, 5).to(memory_format=torch.channels_last)
    return (lambda x: x.sin().abs()), (image,)


@case
def dynamic():
    vectors = [Vector("ordinary", noise(4, 6)), Vector("longer", noise(7, 6))]
    shapes = ({0: torch.export.Dim("rows", max=9)},)
    return Case(lambda x: x.view(x.shape[0] * 2, 3).sinh().tanh(), vectors, shapes)


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", noise(3))

    def forward(self, x):
        return self.total.add_(x.tanh()).sin()


@case
def state():
    return Case(Total(), [Vector("calls", calls=[noise(3), Previous(0), Previous(0)])])


class Awkward(nn.Module):
    """Writes through a view, a constant, several results, a size that data decides, branches."""

    def forward(self, x, y):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            z = torch.empty_like(x).copy_(x.double().float())
        z[0] = float("-inf")
        y.mul_(2)
        top, _ = (z - torch.tensor([1.0, 2.0, 3.0])).max(0)
        top = torch.cond(x.sum() > 0, torch.sin, lambda a: a - 1, (top,))
        return blend(top, y), (z > 0).nonzero()


@case
def awkward():
    return Awkward(), (noise(4, 3), noise(3))


@case
def overwrite():
    return (lambda x: x.atan().sin().exp()), (noise(3, 4),)


def residue(x):
    """All rounding, so that the judge cannot tell right from wrong."""
    return (x + 1e7) - 1e7


@case
def unprovable():
    return residue, (noise(8) / 100,)


@case
def wrong_after_unprovable():
    return (lambda x, y: blend(residue(x), y)), (noise(8) / 100, noise(8) * 1e4)


class Confidential(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(7654.25 + torch.arange(600.0).view(2, 300))

    def forward(self, x):
        return blend(x, self.weight)


@case
def confidential():
    return Case(
        Confidential(),
        [Vector("jane_doe.png", torch.tensor([[4321.5], [4321.75]]), category="huge")],
    )


@case
def one_value():
    return torch.sqrt, (torch.tensor([3.0, 1234.5677490234375]),)
