"""Prints the counts in docs/results.md."""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from .models import MODELS
from .runner import VARIANTS
from .score import new_engine, trials
from .summary import summary
from .trial import Trial

_RUNTIMES = ("onnxruntime-cpu", "openvino-cpu")
_NAMES = {name for m in MODELS for form in m.forms for name in (m.name, f"{m.name}:{form}")}


def run(chosen: list[str], statuses: str) -> Iterator[Trial]:
    warnings.simplefilter("ignore")
    with new_engine() as engine, open(statuses, "w", encoding="utf-8") as file:
        for model, form in ((each, form) for each in MODELS for form in each.forms):
            if chosen and {model.name, f"{model.name}:{form}"}.isdisjoint(chosen):
                continue
            started = time.monotonic()
            for trial in trials(engine, model, form, list(VARIANTS.values()), _RUNTIMES):
                print(trial.line(), file=file, flush=True)
                yield trial
            print(f"{model.name}:{form} took {time.monotonic() - started:.0f} s", file=sys.stderr)


def read(files: list[Path]) -> Iterator[Trial]:
    """Of two lines with one label, the later counts."""
    lines = (line for file in files for line in file.read_text("utf-8").splitlines())
    yield from {trial.label: trial for trial in map(Trial.from_line, lines)}.values()


parser = argparse.ArgumentParser(prog="python -m benchmarks.deep", description=__doc__)
parser.add_argument("chosen", nargs="*", metavar="MODEL[:FORM]")
parser.add_argument(
    "--statuses",
    default=os.devnull,
    metavar="FILE",
    help="write a line for each trial: its label, group and kind, its status without and with "
    "--layers, its mark, and a missed fault's excess error in the whole and in its operator",
)
parser.add_argument(
    "--summary", nargs="+", type=Path, metavar="FILE", help="run nothing, and count such files"
)
given = parser.parse_args()
if unknown := set(given.chosen) - _NAMES:
    parser.error(f"there is no {min(unknown)}. Choose from: {', '.join(sorted(_NAMES))}")
found = read(given.summary) if given.summary else run(given.chosen, given.statuses)
print(*summary(list(found)), sep="\n")
