"""Records one eager call of a model. The model need not be exportable."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from runparity._base.torch_internals import (
    TorchDispatchMode,
    pytree,
    schema,
    without_dispatch_modes,
)
from runparity._cases.export import inference
from runparity._inside.operators import Piece, is_open, kind_of, pieces_of, role_of
from runparity._inside.tape import Ref, Step, Tape

# Sizes, strides and offset.
_Place = tuple[Sequence[int], Sequence[int], int]
_RECURRENT = torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu
# Operators that give as many elements as some values say.
_SIZED_BY_VALUES = ("nonzero", "masked_select", "unique", "unique2", "nms", "repeat_interleave")


def record(flat: nn.Module, call: Sequence[Tensor], wraps: str = "") -> tuple[Tape, list[Tensor]]:
    """With the outputs. `flat` holds the user's model as `model`, at the path `wraps` in that."""
    recorder = _Recorder(flat.model, wraps)
    inputs = [tensor.clone() for tensor in call]
    given = {recorder.take(tensor): value for tensor, value in zip(inputs, call, strict=True)}
    # Files spell attention out, and so does this kernel.
    attention = sdpa_kernel(SDPBackend.MATH)
    with inference(), attention, recorder.watching_modules(), _Recurrences(recorder), recorder:
        outputs = list(flat(*inputs))
    return recorder.finish(given, outputs), outputs


class _Recurrences(TorchFunctionMode):
    """Makes a recurrent layer one step, as files do. PyTorch would unroll it."""

    def __init__(self, recorder: "_Recorder") -> None:
        self._recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # A packed sequence has another signature.
        if func not in _RECURRENT or kwargs or not isinstance(args[3], bool):
            return func(*args, **(kwargs or {}))
        with without_dispatch_modes():
            operator = getattr(torch.ops.aten, func.__name__).input
            return self._recorder.__torch_dispatch__(operator, types, args)


class _Recorder(TorchDispatchMode):
    def __init__(self, model: Any, wraps: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._steps: list[Step] = []
        self._made: Any = WeakIdKeyDictionary()
        # By storage, the steps that wrote to it in place.
        self._writes: Any = WeakIdKeyDictionary()
        self._folded: Any = WeakIdKeyDictionary()
        # By their memory, the steps that read constants.
        self._readers: dict[int | None, list[Step]] = defaultdict(list)
        # The results of steps that choose by rounded values.
        self._choices: dict[int, Tensor] = {}
        self._has_sizes_by_values = False
        modules = list(model.named_modules()) if isinstance(model, nn.Module) else []
        self._names = {
            id(module): (
                f"{path}.".removeprefix(f"{wraps}.")[:-1],
                type(module).__name__,
                not any(module.children()),
            )
            for path, module in modules
        }
        self._owners = {
            _memory(weight): self._names[id(module)]
            for _, module in reversed(modules)
            for weight in module.parameters(recurse=False)
        }
        self._stack = [("", "", False)]

    def take(self, tensor: Tensor) -> int:
        step = self._add("input", Piece("input", torch.clone, ()), tensor)
        step.is_exact = not tensor.is_floating_point()
        self._made[tensor] = step.index
        return step.index

    def finish(self, inputs: Mapping[int, Tensor], outputs: Sequence[Tensor]) -> Tape:
        for output in outputs:
            self._add("output", Piece("output", torch.as_tensor, [self._refer(output)]), output)
        # Other choices would give other sizes, which the later steps were not recorded for.
        for index, chosen in self._choices.items() if self._has_sizes_by_values else ():
            self._steps[index].function = functools.partial(_always, chosen)
        return Tape(self._steps, inputs)

    @contextlib.contextmanager
    def watching_modules(self) -> Iterator[None]:
        def enter(module: nn.Module, _: Any) -> None:
            self._stack.append(self._names.get(id(module), self._stack[-1]))

        def leave(*_: Any) -> None:
            self._stack.pop()

        hooks: Any = nn.modules.module
        with (
            hooks.register_module_forward_pre_hook(enter),
            hooks.register_module_forward_hook(leave, always_call=True),
        ):
            yield

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = kwargs or {}
        arguments = pytree.tree_map_only(Tensor, self._refer, [*args, *keywords.values()])
        names = [each.name for each in schema(func).arguments][: len(args)] + list(keywords)
        targets = {e.name for e in schema(func).arguments if e.alias_info and e.alias_info.is_write}
        written = [place for place, name in enumerate(names) if name in targets]
        given = [*args, *keywords.values()]
        for target in pytree.tree_leaves([given[place] for place in written]):
            self._preserve(target)
        if not any(isinstance(leaf, Ref) for leaf in pytree.tree_leaves(arguments)):
            return self._constant(func, given, func(*args, **keywords))
        for place in written:
            arguments[place] = pytree.tree_map_only(Tensor, torch.clone, arguments[place])
        kind = kind_of(func)
        may_jump = is_open(kind, args, keywords)
        result = func(*args, **keywords)
        self._has_sizes_by_values |= kind in _SIZED_BY_VALUES or _selects_by_mask(kind, args)
        for pick, tensor in enumerate(pytree.tree_leaves(result)):
            if isinstance(tensor, Tensor):
                whole = _replayer(func, list(keywords), written, pick)
                parts = [] if pick or keywords else pieces_of(func, arguments, tensor.dim())
                step = self._add_all(
                    kind, parts or [Piece(role_of(func, arguments), whole, arguments)], tensor
                )
                self._note(step, tensor, may_jump=may_jump, is_write=bool(written))
        return result

    def _constant(self, func: Any, operands: Sequence[Any], result: Any) -> Any:
        """Note which layers have had a part in it."""
        folded = self._folded_in(operands)
        if role_of(func, ()) in ("product", "norm"):
            folded[self._stack[-1][0]] = kind_of(func)
        for tensor in pytree.tree_leaves(result) if folded else ():
            if isinstance(tensor, Tensor):
                self._folded[tensor] = folded
        return result

    def _folded_in(self, operands: Sequence[Any]) -> dict[str, str]:
        tensors = (leaf for leaf in pytree.tree_leaves(list(operands)) if isinstance(leaf, Tensor))
        return dict(item for each in tensors for item in self._folded.get(each, {}).items())

    def _preserve(self, target: Any) -> None:
        """Earlier steps that read it as a constant keep the values that it has now."""

        def kept(constant: Tensor) -> Tensor:
            return constant.clone() if _memory(constant) == memory else constant

        memory = _memory(target) if isinstance(target, Tensor) else None
        for step in self._readers.pop(memory, ()):
            step.arguments = pytree.tree_map_only(Tensor, kept, list(step.arguments))

    def _note(self, step: Step, tensor: Tensor, *, may_jump: bool, is_write: bool) -> None:
        self._made[tensor] = step.index
        if is_write:
            self._writes.setdefault(tensor.untyped_storage(), []).append((step, _place(tensor)))
        rounded = (self._steps[i] for i in step.reads if not self._steps[i].is_exact)
        if not tensor.is_floating_point() and any(s.dtype.is_floating_point for s in rounded):
            step.is_open, step.role = True, "other"
            self._choices[step.index] = tensor.clone()
        step.is_open |= may_jump and not step.is_exact

    def _add_all(self, kind: str, pieces: Sequence[Piece], result: Tensor) -> Step:
        first = step = self._add(kind, pieces[0], result)
        first.is_anchor = first.role in ("product", "norm", "opaque") or kind == "batch_norm"
        first.is_exact &= not first.is_anchor
        for piece in pieces[1:]:
            arguments = [Ref(step.index), *piece.arguments]
            step = self._add(kind, piece._replace(arguments=arguments), result)
            step.module, step.module_class = first.module, first.module_class
        return step

    def _add(self, kind: str, piece: Piece, result: Tensor) -> Step:
        step = Step(len(self._steps), kind, *piece, result.shape, result.dtype, *self._stack[-1])
        step.is_exact = all(self._steps[index].is_exact for index in step.reads)
        leaves = pytree.tree_leaves(list(piece.arguments))
        constants = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        # An exported program calls no modules, and attention uses its children's weights itself.
        weights = (_memory(each) for each in constants)
        owner = next((self._owners[each] for each in weights if each in self._owners), None)
        if owner and owner[0].startswith(step.module):
            step.module, step.module_class, step.is_in_leaf = owner
        step.folded = self._folded_in(constants)
        for constant in constants:
            self._readers[_memory(constant)].append(step)
        self._steps.append(step)
        return step

    def _refer(self, tensor: Tensor) -> Tensor | Ref:
        """A tensor that does not depend on the inputs stands for itself."""
        index = self._made.get(tensor)
        found = tensor if index is None else Ref(index)
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided
        for step, place in self._writes.get(tensor.untyped_storage(), ()) if is_plain else ():
            if index is None or step.index > index:
                overlay = functools.partial(_overlaid, _place(tensor), place)
                written = Piece("move", overlay, [found, Ref(step.index)])
                self._made[tensor] = self._add("copy", written, tensor).index
                found = Ref(self._made[tensor])
        return found


def _replayer(
    operator: Any, keywords: Sequence[str], written: Sequence[int], pick: int
) -> Callable[..., Tensor]:
    """It changes none of its operands, and takes them in any layout."""
    function = torch.ops.aten.reshape if kind_of(operator) == "view" else operator
    if operator is torch.ops.aten.view.dtype:
        function = operator

    def replay(*operands: Any) -> Tensor:
        given = list(operands)
        for place in written:
            given[place] = pytree.tree_map_only(Tensor, torch.clone, given[place])
        count = len(given) - len(keywords)
        result = function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))
        picked: Tensor = result if isinstance(result, Tensor) else result[pick]
        return picked

    return replay


def _overlaid(own: _Place, other: _Place, before: Tensor, written: Tensor) -> Tensor:
    """What one view of a storage holds after a write through another."""
    ends = (
        offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        for sizes, strides, offset in (own, other)
    )
    positions = torch.arange(max(ends) + 1)
    memory = before.new_empty(len(positions))
    memory[positions.as_strided(*own)] = before
    memory[positions.as_strided(*other)] = written.to(before.dtype)
    return memory.as_strided(*own)


def _selects_by_mask(kind: str, args: Any) -> bool:
    indices = args[1] if kind in ("index", "index_put") else ()
    return any(each is not None and each.dtype == torch.bool for each in indices)


def _always(value: Tensor, *_: Any) -> Tensor:
    return value


def _place(tensor: Tensor) -> _Place:
    return tensor.shape, tensor.stride(), int(tensor.storage_offset())


def _memory(tensor: Tensor) -> int:
    """The same for a weight and its views."""
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain else id(tensor)
