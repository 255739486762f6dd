"""FILE.py:function as a model."""

import contextlib
import copy
import inspect
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from runparity._api.cases import Case, CaseDefinition, Vector
from runparity._base.dtypes import FLOATS, spell_dtype
from runparity._base.errors import UsageError, describe_exception, unknown
from runparity._base.imports import explain_import_error, import_file
from runparity._base.tensors import HALF_DTYPES
from runparity._base.torch_internals import pytree
from runparity._cases.flatten import POSITIONAL, Arguments, parameters_of
from runparity._check import from_program
from runparity._check.model import Model, Slot, Tensors, cast_weights, widening
from runparity._check.source import Source
from runparity._check.tensor_files import are_unnamed

_Parameter = inspect.Parameter
_FLOATS = {getattr(torch, name) for name in FLOATS}


def import_seeded(source: Source) -> None:
    """Weights that the file draws as it is imported must be the same in every process."""
    seed()
    find(source)


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def find(source: Source) -> Any:
    if source.kind == "held":
        return source.held
    path = Path(source.place)
    try:
        module = import_file(path)
    except (Exception, SystemExit) as error:
        raise UsageError(explain_import_error(path, error)) from None
    if not hasattr(module, source.function):
        own = [
            name
            for name, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == module.__name__
        ]
        raise UsageError(f"{path}: {unknown('function', source.function, own)}")
    return getattr(module, source.function)


def load(source: Source, dtype: torch.dtype | None, method: str = "") -> Model:
    """For a file of several methods, the function may give a model for each, by its name."""
    built, took_dtype = _build(source, dtype)
    if isinstance(built, dict) and method:
        if method not in built:
            raise UsageError(f"{source.function}: {unknown('method', method, built)}")
        built = built[method]
    cast_to = None if took_dtype else dtype
    if isinstance(built, ExportedProgram):
        return from_program.of(built, cast_to)
    if isinstance(built, tuple | list) and len(built) == 2 and callable(built[0]):
        inputs = built[1]
        built = built[0] if inputs is None else Case(built[0], [Vector("ordinary", inputs)])
    if not (isinstance(built, Case) or callable(built)):
        raise UsageError(
            f"{source.function} returns a {type(built).__name__}. Expected (module, inputs), as "
            "in `return model, (x,)`, or a module alone with --inputs, or a Case."
        )
    model = _with_examples(built) if isinstance(built, Case) else _without_examples(built)
    owner = getattr(model.module, "__self__", model.module)
    if isinstance(owner, torch.nn.Module):
        # The module of an exported program refuses eval(), and others do work of their own in it.
        with contextlib.suppress(NotImplementedError):
            owner.eval()
        for part in owner.modules():
            part.training = False
    model.dtype = dtype
    return _cast(model, cast_to) if cast_to else model


def _build(source: Source, dtype: torch.dtype | None) -> tuple[Any, bool]:
    """What the function returns, and whether it was given the dtype."""
    function = find(source)
    function = function.function if isinstance(function, CaseDefinition) else function
    if isinstance(function, torch.nn.Module | ExportedProgram) or not callable(function):
        return function, False
    parameters = parameters_of(function)
    arguments = {}
    for parameter in parameters:
        is_required = parameter.default is parameter.empty
        if parameter.name == "dtype" and (dtype or is_required):
            arguments["dtype"] = dtype or torch.float32
        elif is_required:
            raise UsageError(
                f"{source.function} needs the argument {parameter.name!r}. Expected a function "
                "that builds the model, and takes nothing or only `dtype`."
            )
    try:
        return function(**arguments), bool(arguments)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        frames = inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else []
        lines = [f.lineno for f in frames if Path(f.filename) == Path(source.place).resolve()]
        where = f"{source.place}, line {lines[-1]}" if lines else source.place
        raise UsageError(f"{where}: {source.function} fails: {describe_exception(error)}") from None


def _with_examples(case: Case) -> Model:
    signature = Arguments(case.example.calls[0])
    leaves = (signature.leaves[position] for position in signature.positions)
    slots = [
        Slot(name, leaf.dtype, tuple(leaf.shape), resizable=True)
        for name, leaf in zip(signature.names(case.module), leaves, strict=True)
    ]

    def arrange(tensors: Tensors) -> Any:
        args, kwargs = signature.unflatten(list(tensors.values()))
        return kwargs or args

    kept = ("dynamic_shapes", "tolerance", "unquantised", "task", "require", "decode")
    settings = {key: getattr(case, key) for key in kept}
    is_dynamic = case.dynamic_shapes is not None
    stream = case.vectors if isinstance(case.vectors, Iterator) else None
    examples = [case.example] if stream else list(case.vectors)
    return Model(
        case.module,
        slots,
        examples,
        arrange,
        stream=stream,
        keeps_example=is_dynamic,
        settings=settings,
        notes=list(case.notes),
    )


def _without_examples(module: Callable[..., Any]) -> Model:
    parameters = parameters_of(module)
    slots = [Slot(p.name, optional=p.default is not p.empty) for p in parameters]
    positional = [p.name for p in parameters if p.kind in POSITIONAL]

    takes_keywords = bool(parameters_of(module, [_Parameter.VAR_KEYWORD]))
    takes_any_number = bool(parameters_of(module, [_Parameter.VAR_POSITIONAL]))

    def arrange(tensors: Tensors) -> Any:
        if slots:
            in_order = list(tensors) == positional[: len(tensors)]
        else:
            # The order within a file means nothing, so several named tensors go by their names.
            is_alone = len(tensors) == 1 and takes_any_number
            in_order = not takes_keywords or is_alone or are_unnamed(tensors)
        return tuple(tensors.values()) if in_order else tensors

    return Model(module, slots or None, [], arrange, takes_other_names=takes_keywords)


def _copy(module: Callable[..., Any]) -> Callable[..., Any]:
    """deepcopy refuses a tensor that autograd computed, such as weight_norm's."""
    owner = getattr(module, "__self__", module)
    computed: dict[int, Any] = {
        id(value): value.detach().clone()
        for part in (owner.modules() if isinstance(owner, torch.nn.Module) else ())
        for value in vars(part).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    return copy.deepcopy(module, computed)


def _cast(model: Model, dtype: torch.dtype) -> Model:
    """As `module.to(dtype)` does, on a copy, since the function may return one module twice."""
    module = _copy(model.module)
    owner = getattr(module, "__self__", module)
    found = {
        slot.dtype for slot in model.slots or [] if slot.dtype and slot.dtype.is_floating_point
    }
    if isinstance(owner, torch.nn.Module):
        found |= {t.dtype for t in (*owner.parameters(), *owner.buffers()) if t.is_floating_point()}
        cast_weights(owner, dtype)
    if model.examples and not found:
        raise UsageError(
            f"the model has no floating input or weight to cast to {spell_dtype(dtype)}. Leave out "
            "--dtype, or give the function a `dtype` argument."
        )

    def cast(leaf: Any) -> Any:
        is_floating = isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
        return leaf.to(dtype) if is_floating else leaf

    def cast_vector(vector: Vector) -> Vector:
        narrowed = copy.copy(vector)
        narrowed.calls = pytree.tree_map(cast, vector.calls)
        return narrowed

    slots = model.slots and [
        replace(s, dtype=dtype) if s.dtype in found else s for s in model.slots
    ]
    is_narrowed = owner is module and dtype in HALF_DTYPES and found == {torch.float32}
    wide = _copy(model.module) if is_narrowed and isinstance(owner, torch.nn.Module) else None
    unquantised = widening(wide, dtype) if isinstance(wide, torch.nn.Module) else None
    settings = {**model.settings, "unquantised": unquantised}
    return replace(
        model,
        module=module,
        slots=slots,
        examples=list(map(cast_vector, model.examples)),
        stream=model.stream and map(cast_vector, model.stream),
        converts=model.converts | (found if model.examples else found | _FLOATS),
        is_cast_in_part=not isinstance(owner, torch.nn.Module),
        settings=settings,
    )
