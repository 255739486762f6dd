"""A case as a list of operator calls, which can be checked and run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from runparity._api.cases import Category, Previous, with_previous
from runparity._base.errors import UsageError
from runparity._base.torch_internals import OpOverload, assume, pytree, schema_if_any
from runparity._cases.export import inference
from runparity._cases.flatten import FlatVector

Feed = Mapping[str, torch.Tensor | Previous]
# The least and greatest size of each dynamic axis of a value.
Bounds = Mapping[int, tuple[int, int | None]]


class IllFormed(UsageError):
    """The parts of a graph do not fit together."""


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
        is_operator = isinstance(self.target, OpOverload)
        return str(self.target) if is_operator else str(self.target.__name__)

    @functools.cached_property
    def reads(self) -> list[str]:
        return _names((self.args, self.kwargs))

    @functools.cached_property
    def writes(self) -> list[str]:
        """The values that it changes in place."""
        declared = getattr(schema_if_any(self.target), "arguments", [])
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

    def function(self) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            values = dict(zip(self.inputs, inputs, strict=True))
            for step in self.steps:
                _perform(step, values)
            return _filled(self.returns, values)

        return run


class Weight(NamedTuple):
    """`kind` is parameter, buffer or constant: toolchains treat them differently."""

    tensor: torch.Tensor
    kind: str


class Sample(NamedTuple):
    """A vector, with its inputs by name."""

    name: str
    category: Category
    calls: Sequence[Feed]

    @classmethod
    def of(cls, vector: FlatVector, inputs: Sequence[str]) -> Sample:
        if any(len(call) != len(inputs) for call in vector.calls):
            raise IllFormed(f"vector {vector.name!r} does not give the graph's inputs.")
        calls = [dict(zip(inputs, call, strict=True)) for call in vector.calls]
        return cls(vector.name, vector.category, calls)


@dataclass(frozen=True)
class Graph:
    """The first sample is the example for export. In triage, the last one is that which fails.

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

    def check(self) -> None:
        """Raises IllFormed. Whether shapes and dtypes fit is for PyTorch to say."""
        if not self.samples or not all(sample.calls for sample in self.samples):
            raise IllFormed("the graph needs a vector, and each vector a call.")
        _check_names([*self.inputs, *self.weights], self.steps, self.outputs)
        for name, _, calls in self.samples:
            for number, call in enumerate(calls):
                if list(call) != self.inputs:
                    raise IllFormed(f"vector {name!r} does not give the graph's inputs.")
                earlier = range(-len(self.outputs), len(self.outputs)) if number else ()
                for value in call.values():
                    if isinstance(value, Previous) and value.output not in earlier:
                        raise IllFormed(f"vector {name!r} takes {value}, which no call gave.")

    def tensors_of(self, step: Step) -> list[str]:
        return [name for name in step.results if name and name not in self.scalars]

    def tensors(self) -> dict[str, torch.Tensor]:
        """The weights, and the first call's inputs."""
        weights = {name: weight.tensor for name, weight in self.weights.items()}
        return {**weights, **_filled(self.samples[0].calls[0], {})}

    def initial_state(self) -> dict[str, torch.Tensor]:
        """The weights, with copies of those that calls change."""
        return {
            name: weight.tensor.clone() if name in self.written else weight.tensor
            for name, weight in self.weights.items()
        }

    def changed(self, change: Callable[[str, torch.Tensor], torch.Tensor]) -> Graph:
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
        state = self.initial_state()
        last_use = {name: step for step in self.steps for name in step.reads}
        outputs: list[torch.Tensor] = []
        for number, call in enumerate(sample.calls):
            fed = zip(call, with_previous(call.values(), outputs), strict=True)
            values = {**state, **{name: tensor.clone() for name, tensor in fed}}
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
    def written(self) -> set[str]:
        """The memory that steps change in place, as `storage` names it."""
        return {self.storage[name] for step in self.steps for name in step.writes}

    @functools.cached_property
    def uninitialised(self) -> set[str]:
        return {step.name for step in self.steps if "empty" in step.op}

    @functools.cached_property
    def storage(self) -> dict[str, str]:
        """For each value, the first one whose memory it may share."""
        storage = {name: name for name in (*self.inputs, *self.weights)}
        for step in self.steps:
            returns = getattr(schema_if_any(step.target), "returns", [])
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


def _check_names(given: Iterable[str], steps: Sequence[Step], returned: Iterable[str]) -> None:
    known: set[str] = set()

    def define(names: Iterable[str]) -> None:
        for name in names:
            if name in known:
                raise IllFormed(f"the graph defines {name!r} twice.")
            known.add(name)

    define(given)
    for step in steps:
        for name in step.reads:
            if name not in known:
                raise IllFormed(f"{step.op} reads {name!r}, which nothing before it defines.")
        for branch in branches(step):
            _check_names(branch.inputs, branch.steps, _names(branch.returns))
        define(filter(None, step.results))
    for name in returned:
        if name not in known:
            raise IllFormed(f"the graph returns {name!r}, which nothing defines.")


def _perform(step: Step, values: dict[str, Any]) -> None:
    args = _filled(step.args, values)
    if step.target is torch.ops.aten._assert_scalar.default:
        # Only this form tells export what it may assume of a size.
        assume(args[0])
        return
    result = step.target(*args, **_filled(step.kwargs, values))
    values.update(zip(step.results, result if step.unpacks else [result], strict=False))


def _filled(tree: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(tree, Ref):
        return values[tree.name]
    if isinstance(tree, dict):
        return {key: _filled(item, values) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return type(tree)([_filled(item, values) for item in tree])
    return tree.function() if isinstance(tree, Branch) else tree


def _names(tree: Any) -> list[str]:
    return list(dict.fromkeys(x.name for x in pytree.tree_leaves(tree) if isinstance(x, Ref)))
