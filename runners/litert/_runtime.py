"""Executes a .tflite file."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from ai_edge_litert.interpreter import Interpreter

from runparity.kit import DECLINES, array_instance, explained, programs

MODEL = "model.tflite"
SIGNATURE = "serving_default"
CALL = "call.json"
_REFUSALS = rf"{DECLINES}|unresolved custom op|currently supported|Didn't find op for builtin"


def describe_call(folder: Path, program: torch.export.ExportedProgram, signature: str) -> None:
    call = {"signature": signature, "outputs": programs.output_dtypes(program)}
    (folder / CALL).write_text(json.dumps(call))


def describe_file(folder: Path, signature: str, sides: Sequence[Sequence[str]]) -> None:
    """For a user's own file: the names of its inputs and of its outputs, in order."""
    (folder / CALL).write_text(json.dumps({"signature": signature, "sides": sides}))


def instance(folder: Path, carriers: Mapping[str, str]) -> Callable[..., list[torch.Tensor]]:
    return opened(folder / MODEL, json.loads((folder / CALL).read_text()), carriers)[1]


def opened(
    file: Path, about: Mapping[str, Any], carriers: Mapping[str, str] | None = None
) -> tuple[Any, Callable[..., list[torch.Tensor]]]:
    """The interpreter, and an instance that calls it."""
    with explained(_REFUSALS, _without_numbers):
        interpreter = _interpreter(file)
        interpreter.allocate_tensors()
        call = _caller(interpreter, about["signature"])
    inputs, outputs = about.get("sides", (None, None))

    def predict(arrays: list[Any]) -> list[Any]:
        with explained(_REFUSALS, _without_numbers):
            names = inputs or _in_order(call.get_input_details())
            results = call(**dict(zip(names, arrays, strict=True)))
        return [results[name] for name in outputs or _in_order(results)]

    if "sides" in about:
        return interpreter, array_instance(predict)
    return interpreter, array_instance(predict, carriers, about["outputs"])


def _caller(interpreter: Any, signature: str) -> Any:
    """A file without signatures is called by the names of its tensors."""

    def call(**arrays: Any) -> dict[str, Any]:
        places = {each["name"]: each["index"] for each in interpreter.get_input_details()}
        for name, array in arrays.items():
            interpreter.resize_tensor_input(places[name], array.shape)
        interpreter.allocate_tensors()
        for name, array in arrays.items():
            interpreter.set_tensor(places[name], array)
        interpreter.invoke()
        return {
            d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
        }

    return interpreter.get_signature_runner(signature) if signature else call


def _interpreter(file: Path) -> Any:
    """As litert-torch makes it."""
    return Interpreter(
        str(file),
        num_threads=torch.get_num_threads(),
        experimental_default_delegate_latest_features=True,
    )


def _in_order(names: Mapping[str, Any]) -> list[str]:
    """A signature sorts its names as text, which puts args_10 before args_2."""
    if all(re.fullmatch(r"(args|output)_\d+", name) for name in names):
        return sorted(names, key=lambda name: int(name.rpartition("_")[2]))
    return list(names)


def _without_numbers(cause: str) -> str:
    return re.sub(r"Node number \d+", "Node", cause)
