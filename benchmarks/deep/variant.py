"""How a variant is written: another way to execute an exported program, honest or faulty."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import torch
from torch.export import ExportedProgram

# By vector, call and input.
Vectors = Sequence[Sequence[Sequence[torch.Tensor]]]
# By output, and then by call through all the vectors.
Outputs = list[tuple[torch.Tensor, ...]]


class Variant(torch.fx.Interpreter):
    """Runs the program node by node in PyTorch. A subclass changes `compute`.

    An instance stands for a loaded program, and keeps its buffers from call to call. A variant is
    given the model's program, and may be given others that are made of the same layers. So it must
    know a layer by its weights or scales, and not by its name or position.
    """

    name: ClassVar[str]
    is_honest: ClassVar[bool] = False
    # Such a fault's marks are activations, and it gets one that only the last vector has.
    strikes_last_vector: ClassVar[bool] = False

    def __init__(self, program: ExportedProgram, only: Hashable | None = None) -> None:
        super().__init__(program.graph_module, garbage_collect_values=False)
        self.extra_traceback = False
        self.program, self.only = program, only
        # The layers for which `plants` was asked, in order.
        self.layers: dict[Hashable, None] = {}
        # The buffers, in the program's order.
        self.buffers: list[torch.Tensor] = []
        self.state: list[Any] = []
        stored = {**program.state_dict, **program.constants}
        for spec in program.graph_signature.input_specs:
            if spec.kind.name == "BUFFER":
                self.buffers.append(stored[spec.target].detach().clone())
                self.state.append(self.buffers[-1])
            elif spec.target:
                self.state.append(stored[spec.target])

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        with torch.no_grad():
            outputs = self.run(*self.state, *inputs, enable_io_processing=False)
        self.env = {}
        return [output.clone() for output in outputs]

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.op != "call_function" or not isinstance(node.target, torch._ops.OpOverload):
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        return self.compute(node, node.target.overloadpacket.__name__, args, kwargs)

    def compute(self, node: torch.fx.Node, op: str, args: tuple, kwargs: dict) -> Any:
        """The result of one call. `op` is such as "linear", "add_" or "quantize_per_tensor".

        `self.env[other]` is the value of any earlier node, so a kernel that fuses several
        operators can be written at the last of them.
        """
        return node.target(*args, **kwargs)

    def plants(self, mark: torch.Tensor | float) -> bool:
        """Whether the fault is to be in the layer that has this weight, scale or number.

        Ask only where the fault would apply. A fault that never asks is left out for that model.
        """
        if isinstance(mark, torch.Tensor):
            sample = mark.flatten()[:: max(1, mark.numel() // 64)]
            mark = (tuple(mark.shape), tuple(sample.tolist()))
        self.layers[mark] = None
        return self.only is None or mark == self.only


def outputs_of(
    load: Callable[[ExportedProgram], Variant], program: ExportedProgram, vectors: Vectors
) -> Outputs:
    """Each vector has an instance of its own, as in the engine."""
    by_call = []
    for calls in vectors:
        instance = load(program)
        by_call += [instance(*call) for call in calls]
    return list(zip(*by_call, strict=True))
