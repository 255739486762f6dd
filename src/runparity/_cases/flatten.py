"""A case as runners see it: tensors in, and tensors out."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from runparity._api.cases import Case, Category, Previous, Vector
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError
from runparity._base.tensors import dense
from runparity._base.torch_internals import pytree

Call = tuple[torch.Tensor | Previous, ...]

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_SYMBOLS = {torch.SymBool: torch.bool, torch.SymInt: torch.int64, torch.SymFloat: torch.float64}


@dataclasses.dataclass
class FlatVector:
    name: str
    category: Category
    calls: list[Call]
    counted: torch.Tensor | None = None
    # If `calls` have PyTorch's outputs in place of Previous: the calls as the case gives them.
    free_calls: list[Call] | None = None
    is_further: bool = False

    @property
    def tensors(self) -> list[torch.Tensor]:
        """Those of the first call."""
        return [value for value in self.calls[0] if isinstance(value, torch.Tensor)]

    @property
    def shapes(self) -> list[list[int]]:
        return [list(tensor.shape) for tensor in self.tensors]


class Arguments:
    """The shape of a case's arguments, and what exporting has shown of their use."""

    def __init__(self, example: Any) -> None:
        self.args, self.kwargs = _arguments(example)
        self.leaves, self.tree = pytree.tree_flatten((self.args, self.kwargs))
        self.positions = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        self.is_flat = not self.kwargs and all(isinstance(x, torch.Tensor) for x in self.args)
        self.mutated: set[int] = set()
        self.computed_numbers: dict[int, torch.dtype] = {}
        # Of the tensors that an eager call gave. Those of a tuple or list have none.
        self.output_names: list[str] = []
        for leaf in self.leaves:
            if isinstance(leaf, np.ndarray):
                raise UsageError("an input is a NumPy array. Convert it with torch.from_numpy.")
            if isinstance(leaf, Previous):
                raise UsageError(
                    "the first call has no call before it. Give tensors, not Previous."
                )

    def __deepcopy__(self, memo: dict[int, Any]) -> "Arguments":
        return self

    def names(self, module: Callable[..., Any]) -> list[str]:
        """Of the tensors, as torch.export gives them: `x`, or `pair_0` for what is nested."""
        names = self._leaf_names(module)
        return [names[position] for position in self.positions]

    def numbers(self, module: Callable[..., Any]) -> list[tuple[int, str, float]]:
        """Each with its name, and its place among the tensors and numbers."""
        named = zip(self._leaf_names(module), self.leaves, strict=True)
        given = [pair for pair in named if isinstance(pair[1], torch.Tensor | int | float)]
        return [(n, *pair) for n, pair in enumerate(given) if isinstance(pair[1], int | float)]

    def _leaf_names(self, module: Callable[..., Any]) -> list[str]:
        positional = [parameter.name for parameter in parameters_of(module, POSITIONAL)]
        rest = parameters_of(module, [inspect.Parameter.VAR_POSITIONAL])
        stem = rest[0].name if rest else "args"
        positional += [f"{stem}_{index}" for index in range(len(self.args))]
        return [
            "_".join([name, *(re.sub(r"\W", "_", str(key).strip(".[]'")) for key in path)])
            for name, value in [*zip(positional, self.args, strict=False), *self.kwargs.items()]
            for path, _ in pytree.tree_flatten_with_path(value)[0]
        ]

    def flatten(self, vector: Vector, dynamic: bool) -> FlatVector:
        try:
            calls = [self._call(inputs, dynamic, step) for step, inputs in enumerate(vector.calls)]
        except UsageError as error:
            raise UsageError(f"vector {vector.name!r}: {error}") from None
        return FlatVector(
            vector.name, vector.category, calls, vector.counted, is_further=vector.is_further
        )

    def unflatten(self, tensors: Sequence[torch.Tensor]) -> Any:
        leaves = list(self.leaves)
        for position, tensor in zip(self.positions, tensors, strict=True):
            leaves[position] = tensor
        return pytree.tree_unflatten(leaves, self.tree)

    def dynamic_shapes(self, case: Case) -> Any:
        """The case's `dynamic_shapes`, for the flat module."""
        shapes = case.dynamic_shapes
        if shapes is None:
            return None
        if hasattr(shapes, "dynamic_shapes"):
            shapes = shapes.dynamic_shapes(case.module, self.args, self.kwargs)
        values: Any = [*self.args, *self.kwargs.values()]
        if isinstance(shapes, Mapping):
            forward = getattr(case.module, "forward", case.module)
            names = list(inspect.signature(forward).bind(*self.args, **self.kwargs).arguments)
            positional = [name for name in names if name not in self.kwargs][: len(self.args)]
            values = dict(zip([*positional, *self.kwargs], values, strict=False))
        return {"inputs": tuple(_shapes_of(values, shapes))}

    def _call(self, inputs: Any, dynamic: bool, step: int) -> Call:
        args, kwargs = _arguments(inputs)
        if kwargs.keys() == self.kwargs.keys():
            kwargs = {name: kwargs[name] for name in self.kwargs}
        leaves, tree = pytree.tree_flatten((args, kwargs))
        if tree != self.tree:
            raise UsageError("its arguments are not those of the first vector. Give the same ones.")
        call: list[torch.Tensor | Previous] = []
        for leaf, example in zip(leaves, self.leaves, strict=True):
            if isinstance(example, torch.Tensor):
                is_carried = isinstance(leaf, Previous) and step > 0
                call.append(leaf if is_carried else _checked(leaf, example, len(call), dynamic))
            elif leaf is not example and repr(leaf) != repr(example):
                raise UsageError(
                    f"it passes {leaf!r} where the first vector passes {example!r}. Only tensors "
                    "can vary: make it a tensor, or a row of params."
                )
        return tuple(call)


class Flat(torch.nn.Module):
    """Returns the tensor outputs in tree order, then the other inputs that the module changed.

    Many runtimes cannot write to an input, and show its new value only in that way.
    """

    def __init__(self, model: Callable[..., Any], arguments: Arguments) -> None:
        super().__init__()
        owner = getattr(model, "__self__", None)
        is_method = isinstance(owner, torch.nn.Module)
        self.model: Any = owner if is_method else model
        self.method = model.__name__ if is_method else "__call__"
        self.arguments = arguments

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        mutated = sorted(self.arguments.mutated)
        # A toolchain gets the writes as they are. Our own runs keep their inputs.
        copied = [] if torch.compiler.is_exporting() else mutated
        tensors = [tensor.clone() if i in copied else tensor for i, tensor in enumerate(inputs)]
        # A strict export cannot read versions, and goes by what an eager call has shown.
        watched = [] if torch.compiler.is_dynamo_compiling() else tensors
        versions = [tensor._version for tensor in watched]
        args, kwargs = self.arguments.unflatten(tensors)
        function = self.model if self.method == "__call__" else getattr(self.model, self.method)
        modules = self.modules() if torch.compiler.is_exporting() else []
        buffers = [(m._buffers, *item) for m in modules for item in m._buffers.items()]
        result = function(*args, **kwargs)
        outputs = list(self._tensors(result))
        if not (torch.compiler.is_exporting() or self.arguments.output_names):
            self.arguments.output_names = [name for name, _ in named_tensors(result)]
        written = [tensors[i] for i in mutated if not any(tensors[i] is y for y in outputs)]
        if torch.compiler.is_exporting():
            outputs = _write_assigned_buffers(buffers, outputs)
        if watched:
            self.arguments.mutated |= {
                i for i, t in enumerate(watched) if t._version != versions[i]
            }
        return (*outputs, *written)

    def _tensors(self, result: Any) -> Iterator[torch.Tensor]:
        numbers = self.arguments.computed_numbers
        for index, (_, leaf) in enumerate(_leaves(result)):
            if type(leaf) in _SYMBOLS:
                numbers[index] = _SYMBOLS[type(leaf)]
            if isinstance(leaf, torch.Tensor):
                yield leaf
            elif index in numbers:
                yield torch.scalar_tensor(leaf, dtype=numbers[index])
            elif not isinstance(leaf, None | int | float | str | torch.dtype | torch.device):
                raise UsageError(
                    f"the module returns a {type(leaf).__name__}, which cannot be compared. "
                    "Return its tensors, in tuples, lists or dicts."
                )


class AsWritten(Flat):
    """For a toolchain that takes the module: it sees the writes, and little else of ours."""

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        function = self.model if self.method == "__call__" else getattr(self.model, self.method)
        args, kwargs = (inputs, {}) if self.arguments.is_flat else self.arguments.unflatten(inputs)
        result = function(*args, **kwargs)
        outputs = [result] if isinstance(result, torch.Tensor) else list(self._tensors(result))
        written = [inputs[i] for i in sorted(self.arguments.mutated)]
        return (*outputs, *[x for x in written if not any(x is y for y in outputs)])


def _write_assigned_buffers(
    buffers: list[tuple[dict[str, Any], str, Any]], outputs: list[torch.Tensor]
) -> list[torch.Tensor]:
    """Export turns `self.buffer = value` into a write, but only for the outermost module."""
    assigned = [
        (owner, name, old)
        for owner, name, old in buffers
        if old is not None and owner.get(name) is not None and owner[name] is not old
    ]

    def kept(value: torch.Tensor) -> torch.Tensor:
        """A copy, if it lies in a buffer that is about to be written."""
        base = value if value._base is None else value._base
        return value.clone() if any(base is old for _, _, old in assigned) else value

    outputs = [kept(output) for output in outputs]
    values = [kept(owner[name]) for owner, name, _ in assigned]
    for (owner, name, old), new in zip(assigned, values, strict=True):
        owner[name] = old
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise UsageError(f"buffer {name!r} changes its shape or dtype. Pass it in and out.")
        old.copy_(new)
    return outputs


def parameters_of(
    function: Callable[..., Any],
    kinds: Collection[object] = (*POSITIONAL, inspect.Parameter.KEYWORD_ONLY),
) -> list[inspect.Parameter]:
    try:
        is_module = isinstance(function, torch.nn.Module)
        signature = inspect.signature(function.forward if is_module else function)  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        return []
    return [parameter for parameter in signature.parameters.values() if parameter.kind in kinds]


def like_example(tensor: torch.Tensor, example: Any) -> torch.Tensor:
    """A copy of the tensor in the memory layout used at export."""
    order = dense(example).dim_order() if not example.is_contiguous() else ()
    if len(order) != tensor.dim() or not order:
        return dense(tensor).clone(memory_format=torch.contiguous_format)
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor.detach())


def _checked(leaf: Any, example: torch.Tensor, index: int, dynamic: bool) -> torch.Tensor:
    if not isinstance(leaf, torch.Tensor):
        raise UsageError(f"input {index} is a {type(leaf).__name__}. Give a tensor.")
    if leaf.layout != torch.strided or leaf.is_nested or leaf.is_quantized or leaf.is_meta:
        raise UsageError(f"input {index} is not a plain dense tensor. Give one.")
    same_shape = leaf.dim() == example.dim() if dynamic else leaf.shape == example.shape
    if leaf.dtype != example.dtype or not same_shape:
        raise UsageError(
            f"input {index} is {_describe(leaf)} and the first vector's is {_describe(example)}. "
            "Vectors share one compiled program: match them, or declare dynamic_shapes."
        )
    if leaf.shape == example.shape and not example.is_contiguous():
        return dense(example).copy_(leaf.detach())
    return like_example(leaf, example)


def _describe(tensor: torch.Tensor) -> str:
    return f"{spell_dtype(tensor.dtype)}{list(tensor.shape)}"


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, torch.Tensor | Previous):
        return (inputs,), {}
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if isinstance(inputs, tuple | list):
        return tuple(inputs), {}
    raise UsageError(
        f"the inputs are a {type(inputs).__name__}. Give a tuple of arguments, as in (x,)."
    )


def named_tensors(result: Any) -> list[tuple[str, torch.Tensor]]:
    return [(name, leaf) for name, leaf in _leaves(result) if isinstance(leaf, torch.Tensor)]


def _leaves(result: Any, stem: str = "") -> Iterator[tuple[str, Any]]:
    """Each with a name from its keys, such as `maps_0`. A place in the outermost tuple is none."""
    for path, leaf in pytree.tree_flatten_with_path(result)[0]:
        words = [stem, *(str(key).strip(".[]'") for key in path)]
        name = re.sub(r"^(\d+(_|$))+", "", "_".join(filter(None, words)))
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            fields = {field.name: getattr(leaf, field.name) for field in dataclasses.fields(leaf)}
            yield from _leaves(fields, name)
        else:
            yield name, leaf


def _shapes_of(value: Any, shapes: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield shapes
    elif shapes is None:
        yield from (None for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor))
    elif isinstance(value, Mapping) and isinstance(shapes, Mapping) and {*shapes} <= {*value}:
        for key, item in value.items():
            yield from _shapes_of(item, shapes.get(key))
    elif isinstance(value, tuple | list) and isinstance(shapes, tuple | list):
        if len(value) != len(shapes):
            raise UsageError(f"dynamic_shapes has {len(shapes)} entries for {len(value)} inputs.")
        for item, item_shapes in zip(value, shapes, strict=True):
            yield from _shapes_of(item, item_shapes)
    else:
        names = f", which are named {', '.join(value)}" if isinstance(value, Mapping) else ""
        raise UsageError(
            f"dynamic_shapes does not mirror the inputs{names}. See torch.export.export."
        )
