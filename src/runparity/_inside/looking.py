"""One look inside a file: a tapped run of one call, held against the model."""

import contextlib
import math
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from runparity._base.dtypes import HALVES
from runparity._cases.flatten import FlatVector
from runparity._engine.analysis import Bench
from runparity._inside.examination import Row, examine
from runparity._inside.file_tensors import SAME_VALUE, FileTensor, FileTensors, distance
from runparity._inside.noise import Precision
from runparity._inside.recording import record
from runparity._inside.tape import Refusal, Tape
from runparity._judge.accuracy import snr
from runparity._workers.attempt import Failure
from runparity._workers.compiler import Build
from runparity._workers.guard import in_pytorch

# Spelling out attention and batch norm moves an answer by a few roundings, and a deep model
# multiplies those. A step that was recorded wrongly moves it by far more.
_REPLAY_EPSILONS = 2**13
# The pairing and the rough runs take some ten times as long as the model.
_RUNS = 10


@dataclass
class Look:
    """`outputs` are the tapped run's, and `eager` the model's. It lasts while its files do."""

    vector: FlatVector
    build: Build
    tape: Tape
    file: FileTensors
    rows: list[Row]
    paired: list[FileTensor]
    outputs: list[Tensor]
    eager: list[Tensor]


@contextlib.contextmanager
def look_inside(bench: Bench, vector: FlatVector) -> Iterator[Look]:
    """At the vector's first call. Raises Failure."""
    subject, column, call = bench.subject, bench.column, vector.tensors
    attempt = bench.new_attempt()
    with (
        tempfile.TemporaryDirectory(prefix="runparity-tap-") as spare,
        column.compiled(subject.compile_input, attempt) as build,
    ):
        inputs = bench.wiring.inputs_for(call)
        told, outputs = column.executor.inside("tap", build, inputs, attempt, into=spare)
        outputs = bench.wiring.outputs_of(call, outputs)
        with subject.blaming("reference", "PyTorch cannot record the model"):
            tape, eager = record(subject.make_module(), call, subject.case.provenance.wraps)
        with replaying(bench):
            _check_replay(tape, eager)
            file = FileTensors(Path(spare), told["entries"])
            given = {
                place: theirs
                for place, (own, theirs) in enumerate(zip(eager, outputs, strict=False))
                if own.shape == theirs.shape and own.numel() and own.isfinite().all()
            }
            rows, paired = examine(tape, file, given, precision_of(bench, tape))
        yield Look(vector, build, tape, file, rows, paired, outputs, eager)


@contextlib.contextmanager
def replaying(bench: Bench) -> Iterator[None]:
    """The model's operators run under a deadline. Their refusal is a Failure."""
    job, seconds = bench.subject.job, bench.subject.seconds * _RUNS
    with in_pytorch(job.key, job.title, "reference", seconds), torch.no_grad():
        try:
            yield
        except Refusal as refusal:
            message = f"PyTorch cannot run its layers one by one: {refusal}"
            raise Failure("invalid", message, details=traceback.format_exc()) from None


def precision_of(bench: Bench, tape: Tape) -> Precision:
    found, declared = bench.column.description.artifact, bench.declared.compute_dtype
    narrowed = [getattr(torch, declared)] if declared in HALVES else []
    bits = (found.bits or 8) if found and found.quantised else 0
    return Precision(_epsilon(tape, narrowed), bits, block=found.block if found else 0)


def worst_db(eager: Sequence[Tensor], outputs: Sequence[Tensor]) -> float:
    figures = (snr([own], [other]) for own, other in zip(eager, outputs, strict=False))
    return min((figure for figure in figures if figure is not None), default=math.inf)


def _epsilon(tape: Tape, more: Sequence[torch.dtype] = ()) -> float:
    dtypes = {step.dtype for step in tape.steps.values() if step.dtype.is_floating_point}
    return max(torch.finfo(dtype).eps for dtype in (torch.float32, *dtypes, *more))


def _check_replay(tape: Tape, eager: Sequence[Tensor]) -> None:
    """The recording misses whatever a model does to its tensors outside PyTorch."""
    if any(step.is_open for step in tape.steps.values()):
        return
    again = [values[step.index] for step, values in tape.play() if step.role == "output"]
    limit = min(_REPLAY_EPSILONS * _epsilon(tape), SAME_VALUE)
    for own, other in zip(eager, again, strict=True):
        if own.numel() and own.isfinite().all() and distance(own.float(), other.float()) > limit:
            raise Failure("invalid", "the model gives another answer when it runs step by step")
