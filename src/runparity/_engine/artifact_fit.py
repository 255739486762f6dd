"""Holds a user's artifact against the model, so that a wrong file blames no runtime."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from runparity._api.artifacts import Port
from runparity._api.records import VectorResult
from runparity._base.dtypes import spell_dtype
from runparity._engine.blame import Invalid
from runparity._engine.subject import Subject
from runparity._workers.specs import Found
from runparity.kit.programs import user_outputs

_SHAPES = "With --inputs, the model takes the shapes of your samples, and their batch size. "
_CURE = "Give the --inputs and --dtype that the file was built for."


def input_order(found: Found, subject: Subject) -> list[int]:
    """For each of the file's inputs, which of the model's it takes. Raises Invalid."""
    own = _inputs(subject)
    order = list(range(len(own)))
    if found.inputs is not None:
        order = _by_name(found.inputs, own) or order
        if not _fit(found.inputs, [own[index] for index in order]):
            raise _misfit(found, "takes other inputs", found.inputs, own, _SHAPES + _CURE)
    outputs = [_port("", node.meta["val"]) for node in user_outputs(subject.exported)]
    if found.outputs is not None and not _fit(found.outputs, outputs):
        cure = "Give a model that returns the same tensors, in the same order."
        raise _misfit(found, "gives other outputs", found.outputs, outputs, cure)
    return order


def excuse_runtime(
    result: VectorResult, found: Found, subject: Subject, hardware: Mapping[str, Any]
) -> None:
    """Make it `invalid` where the file may be for another model, or is for another CPU."""
    name, is_illegal = _name(found), result.status == "crash" and "SIGILL" in result.message
    if result.kind == "structure" and not _declares(found, result.output):
        result.message = f"{name} gives other outputs than the model: {result.message}."
    elif is_illegal and (lacking := _lacking(found, hardware)):
        result.message = f"{name} is built for {lacking}, which this CPU lacks. Build it without."
    elif result.status == "invalid":
        passed = ", ".join(map(str, _inputs(subject)))
        result.message = f"{name}: {result.message}\nThe model takes {passed}. {_CURE}"
    else:
        if is_illegal and (found.cpu_features is None or not hardware.get("features")):
            result.notes.append(f"it is not known whether {name} suits this CPU: check its target")
        return
    result.status, result.kind = "invalid", None


def _declares(found: Found, output: int | None) -> bool:
    """Whatever it declares has been held against the model. Without an output, their number."""
    if found.outputs is None or output is None:
        return found.outputs is not None
    port = found.outputs[output]
    return port.dtype is not None or port.shape is not None


def _lacking(found: Found, hardware: Mapping[str, Any]) -> str:
    """Nothing, unless both the file and the CPU list their features."""
    present = hardware.get("features")
    return ", ".join(sorted({*(found.cpu_features or ())} - {*present})) if present else ""


def _inputs(subject: Subject) -> list[Port]:
    names = list(map(str, subject.exported.graph_signature.user_inputs))
    return [_port(*pair) for pair in zip(names, subject.example.calls[0], strict=True)]


def _port(name: str, tensor: Any) -> Port:
    shape = [size if isinstance(size, int) else None for size in tensor.shape]
    return Port(name, spell_dtype(tensor.dtype), shape)


def _by_name(ports: Sequence[Port], own: Sequence[Port]) -> list[int]:
    """The inputs whose names the model does not have take the others in order."""
    names = [port.name for port in own]
    named = {port.name: names.index(port.name) for port in ports if port.name in names}
    others = (index for index in range(len(own)) if index not in named.values())
    if len(ports) != len(own):
        return []
    return [named[port.name] if port.name in named else next(others) for port in ports]


def _fit(ports: Sequence[Port], own: Sequence[Port]) -> bool:
    return len(ports) == len(own) and all(map(_fits, ports, own))


def _fits(port: Port, own: Port) -> bool:
    if port.dtype not in (None, own.dtype):
        return False
    if port.shape is None:
        return True
    # Some formats have no scalars.
    theirs, ours = port.shape or [1], own.shape or [1]
    pairs = zip(theirs, ours, strict=False)
    return len(theirs) == len(ours) and all(None in pair or pair[0] == pair[1] for pair in pairs)


def _misfit(
    found: Found, problem: str, ports: Sequence[Port], own: Sequence[Port], cure: str
) -> Invalid:
    theirs, ours = (", ".join(map(str, side)) or "none" for side in (ports, own))
    lines = [f"{_name(found)} {problem} than the model.", f"  the file   {theirs}"]
    return Invalid("invalid", "\n".join([*lines, f"  the model  {ours}", cure]), "load")


def _name(found: Found) -> str:
    return PurePath(found.files[0].path).name
