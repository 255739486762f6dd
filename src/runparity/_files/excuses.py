"""Where a failure is the file's, so that no runtime is blamed for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from runparity._api.artifacts import Port
from runparity._api.records import VectorResult
from runparity._files.pairing import Pairing
from runparity._workers.specs import Found


def excuse_runtime(
    result: VectorResult,
    found: Found,
    inputs: Sequence[Port],
    outputs: Pairing,
    hardware: Mapping[str, Any],
) -> None:
    """Make it `invalid` where the file may be for another model, or is for another CPU."""
    name, is_illegal = found.name, result.status == "crash" and "SIGILL" in result.message
    if result.kind == "structure" and not (found.outputs and _declares(outputs, result.output)):
        result.message = f"{name} gives other outputs than the model: {result.message}."
    elif is_illegal and (lacking := _lacking(found, hardware)):
        result.message = f"{name} is built for {lacking}, which this CPU lacks. Build it without."
    elif result.status == "invalid":
        result.message = (
            f"{name}: {result.message}\nThe model takes {', '.join(map(str, inputs))}. Give the "
            "--inputs and --dtype that the file was built for."
        )
    else:
        if is_illegal and (found.cpu_features is None or not hardware.get("features")):
            result.notes.append(f"it is not known whether {name} suits this CPU: check its target")
        return
    result.status, result.kind = "invalid", None


def _declares(outputs: Pairing, index: int | None) -> bool:
    """Whatever it declares has been held against the model. Without an output, their number."""
    ports = (each.port for each in outputs.links.values() if each.index == index)
    return all(port.dtype is not None or port.shape is not None for port in ports)


def _lacking(found: Found, hardware: Mapping[str, Any]) -> str:
    """Nothing, unless both the file and the CPU list their features."""
    present = hardware.get("features")
    return ", ".join(sorted({*(found.cpu_features or ())} - {*present})) if present else ""
