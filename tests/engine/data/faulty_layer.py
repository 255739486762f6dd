"""A runner that computes with PyTorch, and changes what linear layers give."""

import torch

import runparity


class FaultyLayer(runparity.Runner):
    """Scales the layer with `width` outputs by `gain`, and raises output `nudges` by one ULP."""

    name = "faulty-layer"

    def __init__(self, width=0, gain=1.0, from_call=0, nudges=None):
        self.width, self.gain, self.from_call, self.nudges = width, gain, from_call, nudges

    def compile(self, program, folder):
        torch.export.save(program, folder / "program.pt2")

    def load(self, folder):
        module = torch.export.load(folder / "program.pt2").module(check_guards=False)
        calls = []

        def linear(*operands):
            result = torch.nn.functional.linear(*operands)
            if self.nudges is not None:
                result[..., self.nudges] = result[..., self.nudges].nextafter(result.max() + 1)
            is_faulty = result.shape[-1] == self.width and len(calls) > self.from_call
            return result * self.gain if is_faulty else result

        for node in module.graph.find_nodes(
            op="call_function", target=torch.ops.aten.linear.default
        ):
            node.target = linear
        module.recompile()

        def run(*inputs):
            calls.append(inputs)
            return list(module(*inputs))

        return run
