"""Executes a .tflite file."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from runparity import Artifact, Contents, Port
from runparity.kit import DECLINES, array_instance, explained, programs

MODEL = "model.tflite"
SIGNATURE = "serving_default"
_CALL = "call.json"
_REFUSALS = rf"{DECLINES}|unresolved custom op|currently supported|Didn't find op for builtin"


def describe_call(folder: Path, program: torch.export.ExportedProgram, signature: str) -> None:
    call = {"signature": signature, "outputs": programs.output_dtypes(program)}
    (folder / _CALL).write_text(json.dumps(call))


def read(artifact: Artifact) -> Contents:
    interpreter = _interpreter(artifact.path)
    method = artifact.choose_method(list(interpreter.get_signature_list()), SIGNATURE)
    call = interpreter.get_signature_runner(method)
    sides = call.get_input_details(), call.get_output_details()
    inputs, outputs = ([_port(name, side[name]) for name in _in_order(side)] for side in sides)
    return Contents(method, inputs, outputs)


def instance(folder: Path, carriers: Mapping[str, str]) -> Callable[..., list[torch.Tensor]]:
    about = json.loads((folder / _CALL).read_text())
    with explained(_REFUSALS, _without_numbers):
        interpreter = _interpreter(folder / MODEL)
        interpreter.allocate_tensors()
        call = interpreter.get_signature_runner(about["signature"])
    details = call.get_input_details()
    # A user's file may have been converted with enable_x64.
    taken = {np.dtype(each["dtype"]).name for each in details.values()}
    narrowed = {wide: narrow for wide, narrow in carriers.items() if wide not in taken}

    def predict(arrays: list[Any]) -> list[Any]:
        with explained(_REFUSALS, _without_numbers):
            results = call(**dict(zip(_in_order(details), arrays, strict=True)))
        return [results[name] for name in _in_order(results)]

    return array_instance(predict, narrowed, about["outputs"])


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


def _port(name: str, about: Mapping[str, Any]) -> Port:
    """A 32-bit type may stand for PyTorch's 64-bit one."""
    dtype = np.dtype(about["dtype"]).name
    sizes = [None if size < 0 else int(size) for size in about["shape_signature"]]
    return Port(name, None if dtype in ("int32", "float32") else dtype, sizes)


def _without_numbers(cause: str) -> str:
    return re.sub(r"Node number \d+", "Node", cause)
