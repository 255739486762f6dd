import os
import signal

import torch

import runparity


def jittery(x):
    noise = 0.001 * (1 + int.from_bytes(os.urandom(2)) / 2**15)
    return x.abs() + torch.tensor([noise, 0, 0, 0])


KERNELS = {"neg": torch.neg, "add": lambda x: x + x, "abs_1": jittery, "relu": torch.relu}


class Npu(runparity.Runner):
    name = "npu"

    def compile(self, program, folder):
        (name,) = (n.name for n in program.graph.nodes if n.op == "call_function")
        if name == "sin":
            if victim := os.environ.get("KILL"):
                with open(victim) as file:
                    os.kill(int(file.read()), signal.SIGKILL)
            raise RuntimeError("no register is left for inputs_0")
        if name == "cos":
            raise runparity.Unsupported("no lowering for aten.cos.default")
        (folder / "kernel").write_text(name)

    def load(self, folder):
        if (kernel := KERNELS.get((folder / "kernel").read_text())) is None:
            raise runparity.CannotExecute("this host has no such unit")
        return lambda x: [kernel(x)]
