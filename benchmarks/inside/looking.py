"""Looks inside a file as `check` does, but in this process and without the verdict on the whole."""

import tempfile
from pathlib import Path

import torch

from runparity import Artifact, Port
from runparity._base.plugins import registered
from runparity._cases.export import outline
from runparity._cases.flatten import Arguments, Flat
from runparity._inside.examination import examine
from runparity._inside.file_tensors import FileTensors
from runparity._inside.noise import Precision
from runparity._inside.recording import record
from runparity._service.tapping import TensorWriter


def recorded(model, call):
    return record(Flat(model, Arguments(call)), call)


def modules_of(tape):
    """Those that some output depends on."""
    return {name for step in tape.steps.values() for name in (step.module, *step.folded)}


def rows_of(path, call, tape, eager):
    runner = registered("artifacts")[path.suffix[1:]].load()()
    contents = runner.inspect(Artifact(path))
    artifact = Artifact(path, contents.weights, contents.method)
    ports = zip(call, contents.inputs or [Port()] * len(call), strict=True)
    inputs = [x.to(getattr(torch, port.dtype or "", x.dtype)) for x, port in ports]
    with tempfile.TemporaryDirectory() as built, tempfile.TemporaryDirectory() as spare:
        runner.adopt(artifact, outline(call, [(y.dtype, y.shape) for y in eager]), Path(built))
        writer = TensorWriter(Path(spare))
        outputs = runner.tap(Path(built), inputs, writer)
        epsilon = torch.finfo(getattr(torch, runner.compute_dtype or "float32")).eps
        precision = Precision(epsilon, contents.bits or 8 * contents.quantises_activations)
        file = FileTensors(Path(spare), writer.entries)
        return examine(tape, file, dict(enumerate(outputs)), precision)[0]
