"""A runner that computes with PyTorch. Its release 1.1 negates what relu gives."""

import os

import runparity


class Npu(runparity.Runner):
    name = "npu"

    def compile(self, program, folder):
        import torch

        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        import torch

        program = torch.export.load(folder / "program.pt2")
        is_wrong = "relu" in str(program.graph) and os.environ.get("NPU_RELEASE") == "1.1"
        module = program.module()
        return lambda *inputs: [-out if is_wrong else out for out in module(*inputs)]
