"""From an exported program or a module to an .mlpackage, by coremltools' documented paths."""

import io
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch.export import ExportedProgram

from runparity.kit.programs import core_decompositions, user_outputs

from ._failures import explained
from ._tracing import traced
from ._weights import Compression

_PROGRESS_BAR = re.compile(
    r"(\r(Converting PyTorch Frontend|Running (MIL|compression))[^\r\n]*)+\n?"
)


def prepare(program: ExportedProgram, *, decomposed: bool) -> ExportedProgram:
    """coremltools takes only functional programs, which an empty table gives."""
    table = dict(core_decompositions(program)) if decomposed else {}
    prepared: ExportedProgram = program.run_decompositions(table)
    return prepared


def convert(
    program: ExportedProgram,
    package: Path,
    target: str,
    module: torch.nn.Module | None,
    *,
    in_fp16: bool,
) -> Any:
    """With a module, a trace of that is converted in place of the program."""
    # The converter widens fp16 arithmetic and narrows the outputs of its fp16 recipe, so the
    # type of those outputs is asked for. Any other is left to it, and a wrong one shows.
    asked = {torch.float16: np.float16, torch.float32: np.float32 if in_fp16 else None}
    asked[torch.float64] = asked[torch.float32]
    outputs = [
        ct.TensorType(dtype=asked.get(out.meta["val"].dtype)) for out in user_outputs(program)
    ]
    shutil.rmtree(package, ignore_errors=True)
    with _converting(program):
        source, declared = traced(module, program) if module else (program, {})
        return ct.convert(
            source,
            **declared,
            outputs=outputs,
            minimum_deployment_target=ct.target[target],
            compute_precision=ct.precision.FLOAT16 if in_fp16 else ct.precision.FLOAT32,
            package_dir=str(package),
            skip_model_load=True,
        )


def compress(model: Any, package: Path, how: Compression, program: ExportedProgram) -> None:
    """Replace the model's package with one whose weights are compressed."""
    optimize = ct.optimize.coreml
    config = optimize.OptimizationConfig(getattr(optimize, how.config)(**how.settings))
    with _converting(program):
        getattr(optimize, how.function)(model, config).save(str(package))


@contextmanager
def _converting(program: ExportedProgram) -> Iterator[None]:
    try:
        with _without_progress_bars():
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise explained(error, program) from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    printed = io.StringIO()
    try:
        with redirect_stderr(printed):
            yield
    finally:
        sys.stderr.write(_PROGRESS_BAR.sub("", printed.getvalue()))
