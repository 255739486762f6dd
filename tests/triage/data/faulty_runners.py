"""Runners with only a name, `compile` and `load`, which act out the faults of toolchains."""

import os
import signal

import torch

from runparity import Runner, Unsupported

aten = torch.ops.aten
WRONG_KERNELS = {
    aten.add.Tensor: lambda x, y: x + y,
    aten.atan.default: lambda x: x.atan_(),
    aten.sqrt.default: lambda x: x.sqrt() + (x == 1234.5677490234375),
}


class Interpreter(torch.fx.Interpreter):
    def run_node(self, node):
        if "FAULTS_ARE_FIXED" in os.environ or node.op != "call_function":
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        self.spoil_neighbour(node)
        if node.target in WRONG_KERNELS:
            return WRONG_KERNELS[node.target](*args)
        if node.target is aten.erf.default:
            os.kill(os.getpid(), signal.SIGKILL)
        if node.target is aten.add_.Tensor and node.args[0].op == "get_attr":
            return args[0] + args[1]
        if node.target is aten.cos.default and is_fused(node.args[0], aten.neg.default):
            return -args[0].cos()
        if node.target is aten.abs.default and not args[0].is_contiguous():
            return args[0].abs() + 1
        if node.target is aten.sinh.default and is_dynamic(node):
            return args[0]
        if node.target is aten.mul.Tensor and isinstance(args[1], float):
            # Rounded away from zero: honest once, and a drift when repeated.
            exact = args[0].double() * torch.tensor(args[1]).item()
            near = exact.float()
            return near.where(near.abs() >= exact.abs(), near.nextafter(near * 2))
        return node.target(*args, **kwargs)

    def spoil_neighbour(self, node):
        if node.target is aten.acos.default and is_fused(node.prev, aten.asin.default):
            self.env[node.prev].zero_()


def is_fused(node, target):
    return node.target is target and len(node.users) == 1


def is_dynamic(node):
    return any(isinstance(size, torch.SymInt) for size in node.meta["val"].shape)


class Faulty(Runner):
    name = "faulty"

    def compile(self, program, folder):
        for node in program.graph.nodes:
            if node.target in (aten.cumsum.default, aten.cumprod.default):
                raise Unsupported(f"no kernel for {node.target}")
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        module = torch.export.load(folder / "program.pt2").module(check_guards=False)
        return lambda *inputs: Interpreter(module).run(*inputs)


class Licensed(Faulty):
    name = "licensed"

    def __init__(self, level, api_key):
        assert api_key.startswith("sk-")
        self.level, self.key = level, api_key

    def describe(self):
        return {"level": self.level}

    def compile(self, program, folder):
        raise Unsupported(f"no kernel in {folder / 'plan.txt'} with {self.key}")
