import torch

from runparity import Case, Vector, case

X = torch.tensor([1.0, 2.0, 3.0, 4.0])


@case
def right():
    return torch.neg, (X,)


@case
def scaled_sum():
    return (lambda x: torch.add(x, x, alpha=3)), (X,)


@case
def jittery():
    return torch.abs, (X,)


@case
def broken():
    return torch.sin, (X,)


@case
def refused():
    return torch.cos, (X,)


@case
def only_built():
    return torch.exp, (X,)


@case
def gated():
    vectors = [Vector(f"sample{n}", X.roll(n)[None]) for n in range(3)]
    return Case(torch.relu, vectors, require=["top1>=0.99"])
