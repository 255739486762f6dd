"""PyTorch with a fault injected for each operator that `faults` names."""

import os
from pathlib import Path

from runparity.runners.pytorch import Eager

import runparity


class Faulty(Eager):
    name = "faulty"
    # Neither may loosen a profile.
    compute_dtype = "float16"
    flushes_subnormals = True

    def __init__(self, faults=None, execution="native"):
        super().__init__()
        self.faults, self.execution = faults or {}, execution

    def compile(self, program, folder):
        called = [str(node.target).split(".") for node in program.graph.nodes]
        fault = next((self.faults[op[1]] for op in called if op[1:] and op[1] in self.faults), "")
        if fault == "unsupported":
            raise runparity.Unsupported("no <kernel> for this")
        super().compile(program, folder)
        print("compiled afresh")
        (folder / "fault").write_text(fault)
        choices = {"partial fallback": [True, False]}.get(fault, [True])
        self.record(folder, operators=[runparity.LoweredOp("op", [0], taken) for taken in choices])
        if fault == "unknown placement":
            self.record(folder, operators=[runparity.LoweredOp("op", [0], device="unknown")])

    def load(self, folder):
        run, fault = super().load(folder), (folder / "fault").read_text()
        if fault == "cannot execute":
            raise runparity.CannotExecute("only on the board")
        if fault.startswith("lost while ") and Path(fault.removeprefix("lost while ")).exists():
            raise runparity.DeviceLost("the cable is out")
        if fault == "overwrites":
            return lambda *inputs: (run(*inputs), inputs[-1].zero_())[0]
        return lambda *inputs: [_spoiled(output, fault) for output in run(*inputs)]


def _spoiled(output, fault):
    import torch

    if fault == "unsteady":
        # Zeros of either sign are equal, so every run passes and only the bits differ.
        signs = torch.tensor([-1.0 if byte % 2 else 1.0 for byte in os.urandom(output.numel())])
        return output.where(output != 0, output.copysign(signs.view_as(output)))
    if fault == "flushes":
        return output * (output.abs() >= torch.finfo(output.dtype).tiny)
    if fault == "wrong when tiny":
        return output * 1.5 if output.abs().max() < 0.1 else output
    return output.half().float() if fault == "half precision" else output
