"""A runner with a pass that is wrong: it drops a negation that follows a product."""

import os

import torch

from runparity import Pass, Runner, Unsupported

aten = torch.ops.aten


def _fusable(program):
    negations = program.graph.find_nodes(op="call_function", target=aten.neg.default)
    return [node for node in negations if node.args[0].target is aten.matmul.default]


class Fusing(Runner):
    name = "fusing"
    packs = True

    def passes(self, program, folder):
        return [Pass("tidy", True, True), Pass("fold_sign", bool(_fusable(program)), True)]

    def compile(self, program, folder):
        if program.graph.find_nodes(op="call_function", target=aten.cumsum.default):
            raise Unsupported("no kernel for aten.cumsum.default")
        if "fold_sign" not in self.without and "FAULT_IS_FIXED" not in os.environ:
            for node in _fusable(program):
                node.target = aten.clone.default
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        return torch.export.load(folder / "program.pt2").module(check_guards=False)
