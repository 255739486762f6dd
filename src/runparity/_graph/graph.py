"""A case as a list of operator calls, which can be cut up, run and written out as Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from runparity._api.cases import Category, Previous
from runparity._cases.export import inference

Feed = Mapping[str, torch.Tensor | Previous]
# The least and greatest size of each dynamic axis of a value.
Bounds = Mapping[int, tuple[int, int | None]]


@dataclass(frozen=True)
class Ref:
    """Among a step's arguments: an input, a weight or an earlier result."""

    name: str


class Origin(NamedTuple):
    """Where the user's code makes a call. `module` is empty for the outermost one."""

    module: str = ""
    module_class: str = ""
    file: str = ""
    line: int | None = None
    code: str = ""


@dataclass(frozen=True)
class Step:
    """One call. Where it returns several values, `results` has "" for those that nothing reads."""

    name: str
    target: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    results: tuple[str, ...]
    unpacks: bool = False
    origin: Origin = field(default_factory=Origin)

    @property
    def op(self) -> str:
        is_operator = isinstance(self.target, torch._ops.OpOverload)
        return str(self.target) if is_operator else str(self.target.__name__)

    @functools.cached_property
    def reads(self) -> list[str]:
        return _names((self.args, self.kwargs))

    @functools.cached_property
    def writes(self) -> list[str]:
        """The values that it changes in place."""
        declared = getattr(getattr(self.target, "_schema", None), "arguments", [])
        given = {**dict(zip((a.name for a in declared), self.args, strict=False)), **self.kwargs}
        return _names([given.get(a.name) for a in declared if getattr(a.alias_info, "is_write", 0)])

    def renamed(self, names: Mapping[str, str]) -> Step:
        args, kwargs = pytree.tree_map_only(
            Ref, lambda ref: Ref(names.get(ref.name, ref.name)), (self.args, self.kwargs)
        )
        return replace(self, args=args, kwargs=kwargs)


@dataclass(frozen=True)
class Branch:
    """Among the arguments of control flow: a function."""

    name: str
    inputs: tuple[str, ...]
    steps: tuple[Step, ...]
    returns: Any

    def __call__(self, *inputs: Any) -> Any:
        values = dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            _perform(step, values)
        return _filled(self.returns, values)


class Weight(NamedTuple):
    """`kind` is parameter, buffer or constant: toolchains treat them differently."""

    tensor: torch.Tensor
    kind: str


class Sample(NamedTuple):
    """A vector, with its inputs by name."""

    name: str
    category: Category
    calls: Sequence[Feed]


@dataclass(frozen=True)
class Sketch:
    """The first sample is the example for export, and the last one is that which fails.

    `scalars` are the results that are numbers, such as a dynamic size.
    """

    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    weights: Mapping[str, Weight]
    samples: tuple[Sample, ...]
    scalars: frozenset[str] = frozenset()
    dynamic: Mapping[str, Bounds] = field(default_factory=dict)

    @property
    def inputs(self) -> list[str]:
        return list(self.samples[0].calls[0])

    @property
    def is_dynamic(self) -> bool:
        return any(name in self.dynamic for name in self.inputs)

    @property
    def operators(self) -> list[Step]:
        """The steps that give tensors."""
        return [step for step in self.steps if self.tensors_of(step)]

    def tensors_of(self, step: Step) -> list[str]:
        return [name for name in step.results if name and name not in self.scalars]

    def tensors(self) -> dict[str, torch.Tensor]:
        """The weights, and the first call's inputs."""
        weights = {name: weight.tensor for name, weight in self.weights.items()}
        return {**weights, **_filled(self.samples[0].calls[0], {})}

    def changed(self, change: Callable[[str, torch.Tensor], torch.Tensor]) -> Sketch:
        """With every weight and input replaced by `change(name, tensor)`."""

        def feed(call: Feed) -> Feed:
            return {n: v if isinstance(v, Previous) else change(n, v) for n, v in call.items()}

        return replace(
            self,
            weights={n: w._replace(tensor=change(n, w.tensor)) for n, w in self.weights.items()},
            samples=tuple(s._replace(calls=[*map(feed, s.calls)]) for s in self.samples),
        )

    def walk(self, sample: Sample) -> Iterator[tuple[int, Step | None, dict[str, Any]]]:
        """Run in PyTorch. Yield the call's number and the values before each step, and at its end.

        Values are dropped after their last use, and may change in place: copy what is to be kept.
        """
        written = {self.storage[name] for step in self.steps for name in step.writes}
        state = {
            name: weight.tensor.clone() if name in written else weight.tensor
            for name, weight in self.weights.items()
        }
        last_use = {name: step for step in self.steps for name in step.reads}
        outputs: list[torch.Tensor] = []
        for number, call in enumerate(sample.calls):
            fed = {n: outputs[v.output] if isinstance(v, Previous) else v for n, v in call.items()}
            values = {**state, **{name: tensor.clone() for name, tensor in fed.items()}}
            for step in self.steps:
                yield number, step, values
                with inference():
                    _perform(step, values)
                for name in {*step.reads} - {*self.outputs}:
                    if last_use[name] is step:
                        del values[name]
            yield number, None, values
            outputs = [values[name].clone() for name in self.outputs]

    @functools.cached_property
    def uninitialised(self) -> set[str]:
        return {step.name for step in self.steps if "empty" in step.op}

    @functools.cached_property
    def storage(self) -> dict[str, str]:
        """For each value, the first one whose memory it may share."""
        storage = {name: name for name in (*self.inputs, *self.weights)}
        for step in self.steps:
            returns = getattr(getattr(step.target, "_schema", None), "returns", [])
            shared = (step.writes or step.reads) if any(r.alias_info for r in returns) else []
            storage |= {name: storage[shared[0]] if shared else name for name in step.results}
        return storage


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Those inside control flow too."""
    for step in steps:
        yield step
        for branch in branches(step):
            yield from all_steps(branch.steps)


def branches(step: Step) -> list[Branch]:
    return [leaf for leaf in pytree.tree_leaves(step.args) if isinstance(leaf, Branch)]


def _perform(step: Step, values: dict[str, Any]) -> None:
    result = step.target(*_filled(step.args, values), **_filled(step.kwargs, values))
    values.update(zip(step.results, result if step.unpacks else [result], strict=False))


def _filled(tree: Any, values: Mapping[str, Any]) -> Any:
    return pytree.tree_map_only(Ref, lambda ref: values[ref.name], tree)


def _names(tree: Any) -> list[str]:
    return list(dict.fromkeys(x.name for x in pytree.tree_leaves(tree) if isinstance(x, Ref)))
