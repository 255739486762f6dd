"""Divides a functional graph into layers: a product or a norm, with what a compiler fuses to it."""

import itertools
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import torch

from runparity._api.signature import base_name
from runparity._graph.graph import Graph, Ref, Step, branches

_PRODUCTS = """
    linear bilinear matmul mm bmm addmm baddbmm mv addmv einsum convolution _convolution conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention
    embedding embedding_bag
"""
_NORMS = "layer_norm native_layer_norm group_norm native_group_norm rms_norm instance_norm"
RECURRENT = frozenset(["lstm", "gru", "rnn_tanh", "rnn_relu"])
PRODUCTS, NORMS = frozenset(_PRODUCTS.split()) | RECURRENT, frozenset(_NORMS.split())
# A module that has one of these is a norm or a pool, spelled out.
_REDUCTIONS = frozenset(["mean", "sum", "var", "var_mean", "linalg_vector_norm", "softmax"])


@dataclass(eq=False)
class Part:
    """`outputs` are the results that other parts read, or that the graph returns or keeps."""

    steps: list[Step]
    name: str = ""
    module_class: str = ""
    outputs: list[str] = field(default_factory=list)
    # If this is only the product or norm of a part: that part.
    whole: "Part | None" = None


def is_divisible(operators: Iterable[str]) -> bool:
    """Whether a program with these calls is worth dividing."""
    return sum(base_name(name) in PRODUCTS | NORMS for name in operators) > 1


def kind(step: Step) -> str:
    return base_name(step.op)


class Partition:
    """Each step belongs to one part, or is `shared` or `borrowed`.

    Shared steps follow from weights and integer inputs alone, as masks do. Borrowed ones are
    repeated in each part that needs them: views, and the quantiser in front of a product.
    With `by_module`, a part holds the steps of one module only.
    """

    def __init__(self, graph: Graph, *, by_module: bool = False) -> None:
        self.graph, self._by_module = graph, by_module
        self.steps = [step for step in graph.steps if graph.tensors_of(step)]
        self.producers = {name: step for step in self.steps for name in graph.tensors_of(step)}
        self.state = graph.written & graph.weights.keys()
        self.shared = self._shared()
        self.borrowed: set[str] = set()
        self.owners: dict[str, Part] = {}
        self.parts = self._divide()

    def reads(self, step: Step) -> list[str]:
        return [name for name in step.reads if name not in self.graph.scalars]

    def dequantiser(self, name: str) -> Step | None:
        """If the value is quantised with fixed scales, a step that turns it back into floats."""
        if name not in self.producers or not self._is_static(self.producers[name]):
            return None
        readers = (step for step in self.steps if step.args[:1] == (Ref(name),))
        return next((step for step in readers if kind(step).startswith("dequantize")), None)

    def with_bare_operators(self, halves: Container[str]) -> Iterator[Part]:
        """The parts. One that gives `halves` is followed by its products and norms alone.

        The roundings of what is fused to such an operator can hide a fault of its last digit.
        """
        for part in self.parts:
            yield part
            if any(map(self._is_static, part.steps)) or not any(n in halves for n in part.outputs):
                continue
            for count, step in enumerate(part.steps, 1):
                result = self.graph.tensors_of(step)[0]
                if kind(step) in PRODUCTS | NORMS and result not in part.outputs:
                    yield replace(part, steps=part.steps[:count], outputs=[result], whole=part)

    def _shared(self) -> set[str]:
        tensors = self.graph.tensors()
        inputs = {*self.graph.inputs}
        live = {name for name in inputs if tensors[name].is_floating_point()} | self.state
        live |= {name for name in inputs if tensors[name].dtype in (torch.int8, torch.uint8)}
        for step in self.steps:
            reads = self.reads(step)
            is_fed = not inputs.isdisjoint(reads)
            inputs.update(step.results if is_fed else ())
            if not live.isdisjoint(reads) or (is_fed and kind(step) in PRODUCTS):
                live.update(step.results)
        return {step.name for step in self.steps if live.isdisjoint(self.graph.tensors_of(step))}

    def _is_fixed(self, name: str) -> bool:
        step = self.producers.get(name)
        return step.name in self.shared if step else name in self.graph.weights

    def _is_static(self, step: Step) -> bool:
        return kind(step).startswith("quantize") and all(map(self._is_fixed, self.reads(step)[1:]))

    def _is_borrowed(self, step: Step) -> bool:
        name = kind(step)
        is_view = self.graph.storage[self.graph.tensors_of(step)[0]] not in step.results
        is_dynamic = name.startswith("quantize") and not self._is_static(step)
        return is_view or is_dynamic or name.startswith(("dequantize", "choose_qparams"))

    def sources(self, names: Iterable[str]) -> Iterator[str]:
        """The values behind these that belong to a part, or are inputs or state."""
        for name in names:
            step = self.producers.get(name)
            if step and step.name in self.borrowed:
                yield from self.sources(self.reads(step))
            elif name in self.state or not self._is_fixed(name):
                yield name

    def _divide(self) -> list[Part]:
        live = [step for step in self.steps if step.name not in self.shared]
        self.borrowed = {step.name for step in live if self._is_borrowed(step)}
        own = [step for step in live if step.name not in self.borrowed]
        leaders = self._leaders(own)
        parts: list[Part] = []
        for step in own:
            sources = list(self.sources(self.reads(step)))
            earlier = [self.owners[name] for name in sources if name in self.owners]
            if not earlier and self._is_static(step) and self.dequantiser(step.name):
                self.borrowed.add(step.name)  # It quantises an input.
                continue
            if (leader := leaders.get(step.name, step)) is not step:
                part = self.owners[self.graph.tensors_of(leader)[0]]
            elif step.name in leaders or not earlier or self._starts_a_part(step):
                parts.append(part := Part([]))
            else:
                part = next(p for p in reversed(parts) if any(p is other for other in earlier))
                if self._by_module and part.steps[0].origin.module != step.origin.module:
                    parts.append(part := Part([]))
            part.steps.append(step)
            self.owners |= dict.fromkeys(self.graph.tensors_of(step), part)
        self._find_outputs(own)
        return _named([part for part in parts if part.outputs])

    def _leaders(self, own: list[Step]) -> Mapping[str, Step]:
        """For the steps of each module call that stays whole, the first of them."""
        most = 1 if any(kind(s).startswith("quantize") for s in self.steps) else 2
        leaders: dict[str, Step] = {}
        unquantised = (step for step in own if not self._is_static(step))
        for module, group in itertools.groupby(unquantised, lambda step: step.origin.module):
            steps = list(group)
            kinds = list(map(kind, steps))
            is_layer = not (PRODUCTS | NORMS | _REDUCTIONS).isdisjoint(kinds)
            is_small = sum(name in PRODUCTS for name in kinds) <= most
            if module and is_layer and is_small and not any(map(self._is_integer, steps[1:])):
                leaders |= {step.name: steps[0] for step in steps}
        return leaders

    def _starts_a_part(self, step: Step) -> bool:
        return kind(step) in PRODUCTS | NORMS or bool(branches(step)) or self._is_integer(step)

    def _is_integer(self, step: Step) -> bool:
        """Whether it reads a quantised activation, and so is an integer kernel of its own."""
        return not self._is_static(step) and any(
            map(self.dequantiser, self.sources(self.reads(step)))
        )

    def _find_outputs(self, own: list[Step]) -> None:
        kept = [name for step in self.graph.steps if step.writes for name in step.reads]
        wanted = {*self.sources([*self.graph.outputs, *kept])}
        for step in (step for step in own if step.name not in self.borrowed):
            part = self.owners[self.graph.tensors_of(step)[0]]
            sources = self.sources(self.reads(step))
            wanted.update(name for name in sources if self.owners.get(name) is not part)
        for name, part in self.owners.items():
            part.outputs += [name] * (name in wanted)


def _named(parts: list[Part]) -> list[Part]:
    """After the module of its main operator. Where that has several parts, the operator too."""
    mains = [next((s for s in p.steps if kind(s) in PRODUCTS | NORMS), p.steps[0]) for p in parts]
    uses, seen = Counter(main.origin.module for main in mains), Counter[str]()
    for part, main in zip(parts, mains, strict=True):
        module = main.origin.module
        name = module if module and uses[module] == 1 else f"{module} {kind(main)}".strip()
        seen[name] += 1
        part.name = f"{name} {seen[name]}" if seen[name] > 1 else name
        part.module_class = main.origin.module_class
    return parts
