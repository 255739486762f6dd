import torch

from runparity import Case, Vector, case


@case
def shifted_remainder():
    return (lambda x: x % 3), (torch.tensor([-7, -1, 7]),)


@case
def relu_of_nan():
    x = torch.tensor([-1.5, 0.5, 2.0])
    return Case(torch.relu, [Vector("ordinary", x), Vector("special", x * torch.nan)])


@case
def scaled_sum():
    return (lambda x: torch.add(x, x, alpha=3)), (torch.tensor([1.0, 2.0]),)
