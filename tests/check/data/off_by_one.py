"""A runner whose linear layers are wrong."""

import torch

from runparity import Runner


class Interpreter(torch.fx.Interpreter):
    def call_function(self, target, args, kwargs):
        result = target(*args, **kwargs)
        return result + 1 if target is torch.ops.aten.linear.default else result


class OffByOne(Runner):
    name = "off-by-one"

    def compile(self, program, folder):
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        return Interpreter(torch.export.load(folder / "program.pt2").module(check_guards=False)).run
