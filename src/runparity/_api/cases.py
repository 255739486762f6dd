"""What a suite's author writes: cases and their vectors."""

from __future__ import annotations

import copy
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, overload

from runparity._api.tasks import TASKS, Requirement
from runparity._base.dtypes import NATIVE, dtype_name
from runparity._base.errors import UsageError, unknown

if TYPE_CHECKING:
    from runparity._api.tolerance import Tolerance

Category = Literal["ordinary", "tiny", "huge", "boundary", "special"]
_Value = TypeVar("_Value")
# A generator that gives no more than this becomes a list, which can share references and packs.
_MAX_KEPT_VECTORS = 64
_MAX_KEPT_BYTES = 8 * 2**20
CATEGORIES: tuple[Category, ...] = get_args(Category)


@dataclass(frozen=True)
class Previous:
    """In a later call of a sequence: this flat output of the call before.

    The runtime gets PyTorch's output back, so that each call is judged on its own.
    """

    output: int


def with_previous(inputs: Iterable[_Value | Previous], outputs: Sequence[_Value]) -> list[_Value]:
    """A call's inputs, given the outputs of the call before."""
    return [outputs[value.output] if isinstance(value, Previous) else value for value in inputs]


def feed(
    calls: Iterable[Iterable[_Value | Previous]], call: Callable[[list[_Value]], list[_Value]]
) -> Iterator[list[_Value]]:
    """Make the calls in turn, and yield the outputs of each."""
    outputs: list[_Value] = []
    for inputs in calls:
        outputs = call(with_previous(inputs, outputs))
        yield outputs


class Vector:
    """One named set of inputs, or with `calls` a sequence of them for one instance.

    Inputs are a tuple of positional arguments, a dict of keyword arguments, or one tensor.
    The category is the name if that is a category, and otherwise "ordinary".
    """

    # For the figures of a task: which rows, or which tokens of each row, are no padding.
    counted: Any = None
    # Whether `check` made it to try a file at another size. It then counts in no figure.
    is_further = False

    def __init__(
        self,
        name: str,
        inputs: Any = None,
        *,
        category: Category | None = None,
        calls: Iterable[Any] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise UsageError("a Vector's first argument is its name: Vector('tiny', (x,)).")
        self.calls = [inputs] if calls is None else list(calls)
        if (inputs is None) == (calls is None) or not self.calls:
            raise UsageError(f"vector {name!r} needs either inputs or calls=[inputs, ...].")
        if category is not None and category not in CATEGORIES:
            raise UsageError(f"vector {name!r}: {unknown('category', category, CATEGORIES)}")
        self.name = name
        self.category: Category = category or (name if name in CATEGORIES else "ordinary")


class VectorSource(Iterable[Vector]):
    """Makes its vectors again for each pass, and has an example of its own for export."""

    example: Vector


@dataclass(frozen=True)
class Provenance:
    """What `check` knows of a model that it has loaded and wrapped."""

    # The path of the user's model in the case's module, if that is a wrapper of ours.
    wraps: str = ""
    # The names of its tensor inputs, if the wrapper's own are others.
    inputs: Sequence[str] = ()
    # Whether it comes from a .pt2 file, so that its owner's toolchain gets a reloaded program.
    is_reloaded: bool = False
    needs_strict_export: bool = False
    # Whether `check` drew its inputs, as the user gave none.
    is_drawn: bool = False
    # The folder in which to keep what the runners build.
    keep: str = ""
    # Whether it is held only against files. It then need not export, and takes any size.
    is_eager: bool = False
    # Which of those, as PATH:METHOD, if others are for other parts. And what --map says of them.
    files: Sequence[str] = ()
    mapping: Mapping[str, str] = field(default_factory=dict)
    # Its arguments that are Python's numbers: their place among its inputs, name and value.
    numbers: Sequence[tuple[int, str, float]] = ()
    # Whether it takes tokens and their positions, and gives the last logits and the next token.
    is_step: bool = False
    # For the float32 advice: a line for the user, and what to do to the wrapper once modules in
    # it have been promoted.
    float32_caveat: str = ""
    after_promotion: Callable[[Any], None] = lambda module: None


@dataclass
class Case:
    """A module or plain callable with its vectors. The first vector is the example for export.

    `vectors` may be a generator, whose vectors are then made and judged one at a time, or a Sweep.
    `dynamic_shapes` is that of `torch.export.export`. `unquantised` is the model before
    quantisation: it judges nothing, and shows what quantising cost. `task` says what the model is
    for, and `require` holds gates on that task's figures. `notes` go into each cell.
    `decode` turns tokens into text, where each call gives logits and then the next call's token.
    """

    module: Callable[..., Any]
    vectors: Iterable[Vector]
    dynamic_shapes: Any = None
    tolerance: Tolerance | None = None
    unquantised: Callable[..., Any] | None = None
    task: str | None = None
    require: Sequence[str] = ()
    notes: Sequence[str] = ()
    decode: Callable[[list[int]], str] | None = None
    provenance: Provenance = field(default=Provenance(), kw_only=True, repr=False)
    example: Vector = field(init=False, repr=False, compare=False)
    requirements: list[Requirement] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.module):
            raise UsageError(
                f"the case's module is a {type(self.module).__name__}. "
                "Give a torch.nn.Module or a function."
            )
        if self.task is not None and self.task not in TASKS:
            raise UsageError(unknown("task", self.task, TASKS))
        self.require = [self.require] if isinstance(self.require, str) else self.require
        self.requirements = list(map(Requirement.parse, self.require))
        if isinstance(self.vectors, VectorSource):
            self.example = self.vectors.example
            return
        given = self.vectors() if callable(self.vectors) else self.vectors
        vectors = _checked(given if isinstance(given, Iterable) else [])
        kept = list(_first_few(vectors) if isinstance(given, Iterator) else vectors)
        self.example, following = kept[0], next(vectors, None)
        self.vectors = itertools.chain(kept, [following], vectors) if following else kept


def _first_few(vectors: Iterator[Vector]) -> Iterator[Vector]:
    size = 0
    for vector in itertools.islice(vectors, _MAX_KEPT_VECTORS):
        # A generator may fill one tensor again and again.
        kept = copy.copy(vector)
        kept.calls = _copied(vector.calls)
        yield kept
        if (size := size + bytes_of(vector.calls)) > _MAX_KEPT_BYTES:
            return


def _copied(calls: list[Any]) -> list[Any]:
    import torch

    from runparity._base.torch_internals import pytree

    copies: list[Any] = pytree.tree_map_only(torch.Tensor, lambda t: t.detach().clone(), calls)
    return copies


def bytes_of(inputs: object) -> int:
    if isinstance(inputs, Mapping | list | tuple):
        return sum(map(bytes_of, inputs.values() if isinstance(inputs, Mapping) else inputs))
    tensor: Any = inputs
    return int(tensor.numel() * tensor.element_size()) if hasattr(tensor, "element_size") else 0


def _checked(vectors: Iterable[object]) -> Iterator[Vector]:
    names = set()
    for vector in vectors:
        if not isinstance(vector, Vector):
            break
        if vector.name in names:
            raise UsageError(f"two vectors are named {vector.name!r}. Rename one.")
        names.add(vector.name)
        yield vector
    else:
        if names:
            return
    raise UsageError("a Case needs a list of vectors: [Vector('ordinary', (x,)), ...].")


@dataclass(frozen=True)
class CaseDefinition:
    """What `@case` makes of a function. Nothing is built until a cell needs it."""

    function: Callable[..., Any]
    name: str
    dtypes: tuple[str, ...]
    params: Mapping[str, Mapping[str, Any]] = field(hash=False)
    tags: tuple[str, ...]
    location: str
    # The globals of the module whose import defined the case, perhaps through a helper.
    namespace: Mapping[str, Any] = field(compare=False, repr=False)
    # Whether its suite holds only some of the cases that go by that suite's name.
    is_one_of_many: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def make(self, label: str, dtype: str) -> Any:
        """What the function returns for one row."""
        import torch

        typed = {} if dtype == NATIVE else {"dtype": getattr(torch, dtype)}
        return self.function(**typed, **self.params[label])


# The suite loader reads this, so that a case shadowed by a later one of its name is noticed.
defined_cases: list[CaseDefinition] = []

_Params = Mapping[str, Mapping[str, Any]] | Sequence[Mapping[str, Any]]
_Decorator = Callable[[Callable[..., Any]], CaseDefinition]


@overload
def case(function: Callable[..., Any], /) -> CaseDefinition: ...
@overload
def case(
    *,
    name: str | None = None,
    dtypes: Iterable[object] | None = None,
    params: _Params | None = None,
    tags: Iterable[str] = (),
) -> _Decorator: ...
def case(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    dtypes: Iterable[object] | None = None,
    params: _Params | None = None,
    tags: Iterable[str] = (),
) -> CaseDefinition | _Decorator:
    """Declare a case: a function that returns `(module, inputs)` or a `Case`.

    With `dtypes` the function takes `dtype`, a torch.dtype. `params` is a table of further
    keyword arguments, as {label: arguments} or [arguments, ...]; each row is a case `name[label]`.
    """

    def define(function: Callable[..., Any]) -> CaseDefinition:
        return define_case(function, name, dtypes, params, tags)

    return define if function is None else define(function)


def define_case(
    function: Callable[..., Any],
    name: str | None,
    dtypes: Iterable[object] | None,
    params: _Params | None = None,
    tags: Iterable[str] = (),
    is_one_of_many: bool = False,
    location: str = "",
) -> CaseDefinition:
    if not callable(function):
        raise UsageError("@case takes keywords only, as in @case(dtypes=['float32']).")
    definition = CaseDefinition(
        function=function,
        name=name or str(getattr(function, "__name__", "")),
        dtypes=(NATIVE,) if dtypes is None else _dtype_names(dtypes),
        params=_labelled(params),
        tags=(tags,) if isinstance(tags, str) else tuple(tags),
        location=location or _location(function),
        namespace=_importing_namespace(),
        is_one_of_many=is_one_of_many,
    )
    _check(definition)
    defined_cases.append(definition)
    return definition


def _dtype_names(dtypes: object) -> tuple[str, ...]:
    listed = dtypes if isinstance(dtypes, Iterable) and not isinstance(dtypes, str) else [dtypes]
    names = tuple(dict.fromkeys(dtype_name(dtype) for dtype in listed))
    if not names:
        raise UsageError("dtypes is empty. Name a dtype, or leave the argument out.")
    return names


def _labelled(params: _Params | None) -> dict[str, Mapping[str, Any]]:
    if params is None:
        return {"": {}}
    rows = list(params.values() if isinstance(params, Mapping) else params)
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise UsageError("params takes rows of keyword arguments: [{'dim': 0}, {'dim': 1}].")
    if isinstance(params, Mapping):
        return {str(label): row for label, row in params.items()}
    labels = ["_".join(f"{key}_{_label(value)}" for key, value in row.items()) for row in rows]
    if len(set(labels)) < len(labels):
        raise UsageError("two rows of params get one label. Name them: {'label': {...}, ...}.")
    return dict(zip(labels, rows, strict=True))


def _label(value: object) -> str:
    """Spell a value so that it is the same in every process and pytest's -k accepts it."""
    if isinstance(value, list | tuple):
        return "x".join(_label(item) for item in value)
    text = str(getattr(value, "__name__", value))
    return re.sub(r"[^\w.+-]+", "_", type(value).__name__ if " at 0x" in text else text)


def _location(function: Callable[..., Any]) -> str:
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def _importing_namespace() -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _check(definition: CaseDefinition) -> None:
    for text in (definition.name, *definition.params):
        if not definition.name or "::" in text or not text.isprintable():
            raise UsageError(f"{text!r} cannot name a case. Use printable text without '::'.")
    signature = inspect.signature(definition.function)
    dtype = {} if definition.dtypes == (NATIVE,) else {"dtype": None}
    for row in definition.params.values():
        try:
            signature.bind(**dtype, **row)
        except TypeError as error:
            raise UsageError(
                f"case {definition.name!r} {error}. Its function takes `dtype` if the case "
                "lists dtypes=[...], and the keys of params."
            ) from None
