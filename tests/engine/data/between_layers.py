"""Runners that compute with PyTorch, and whose faults no layer shows alone."""

import torch
from torch.utils import _pytree as pytree

import runparity


class _Interpreted(runparity.Runner):
    def compile(self, program, folder):
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        module = torch.export.load(folder / "program.pt2").module(check_guards=False)
        return lambda *inputs: pytree.tree_leaves(self.Steps(module).run(*inputs))


class NormInPlace(_Interpreted):
    """Layer norm writes over an intermediate value that a residual sum still needs."""

    name = "norm-in-place"

    class Steps(torch.fx.Interpreter):
        def run_node(self, node):
            result = super().run_node(node)
            is_norm = node.target is torch.ops.aten.layer_norm.default
            if is_norm and node.args[0].op == "call_function":
                self.env[node.args[0]] = result
            return result


class InHalf(_Interpreted):
    """Holds every float32 result in float16."""

    name = "in-half"
    compute_dtype = "float16"

    class Steps(torch.fx.Interpreter):
        def run_node(self, node):
            result = super().run_node(node)
            is_single = torch.is_tensor(result) and result.dtype == torch.float32
            return result.half().float() if is_single else result
