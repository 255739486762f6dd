"""A small classifier, and the files that each toolchain's own API builds of it."""

import torch


class Net(torch.nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.linear, self.table = torch.nn.Linear(40, 64), torch.nn.Embedding(5, 64)

    def forward(self, x, ids):
        return self.linear(x) + self.table(ids)


def inputs(rows=2):
    return torch.linspace(-2, 2, rows * 40).reshape(rows, 40).sin(), torch.arange(rows)


def net():
    return Net(), inputs()


def exported(seed=0, rows=2, by_keyword=False):
    x, ids = inputs(rows)
    args, kwargs = ((), {"ids": ids, "x": x}) if by_keyword else ((x, ids), {})
    return torch.export.export(Net(seed).eval(), args, kwargs)
