"""What the speed benchmark times."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from runparity import load_run
from runparity._cases.suites import find_rows
from runparity._setup.config import load_config

from .commands import COMMANDS
from .measure import Cost, measure
from .owner import GPT2, PROMPT, TOKENS

HERE = Path(__file__).parent.resolve()
OWNER = HERE / "owner.py"
SAMPLE_ROWS = 300
REPEATS = 3
RUNNERS = load_config().default_runners
_ONE_CASE = """
import torch
from runparity import case


@case
def shifted_remainder():
    return (lambda x: x % 3), (torch.tensor([-7, -1, 7]),)
"""
_BARE_EXPORT = """
import torch


class Remainder(torch.nn.Module):
    def forward(self, x):
        return x % 3


torch.export.export(Remainder(), (torch.tensor([-7, -1, 7]),))
"""


@dataclass
class Side:
    """A runparity to time: the installed one, or the one in `package`."""

    folder: Path
    package: Path | None = None

    @classmethod
    def at_commit(cls, folder: Path, commit: str) -> "Side":
        source, package = folder / "source", folder / "package"
        if not package.exists():
            source.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
            subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", package, source], check=True)
        return cls(folder, package)

    def python(self, *arguments: object, cache: str = "cache", **variables: str) -> Cost:
        """Runs in the side's folder, where no project's settings or baselines lie."""
        path = os.pathsep.join(map(str, filter(None, [self.package, HERE])))
        own = {"PYTHONPATH": path, "RUNPARITY_CACHE_DIR": str(self.folder / f"{cache}.cache")}
        environment = {**os.environ, **own, **variables}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        return measure([sys.executable, *map(str, arguments)], environment, self.folder)

    def empty(self, cache: str) -> None:
        shutil.rmtree(self.folder / f"{cache}.cache", ignore_errors=True)


def sample() -> list[str]:
    """Evenly spaced rows of the ops suite."""
    rows = find_rows(["ops"])[0]
    return [rows[index * len(rows) // SAMPLE_ROWS].id for index in range(SAMPLE_ROWS)]


def _plain(side: Side) -> Cost:
    total, rows = Cost(0, 0, [], "", 0), side.folder / "rows.txt"
    rows.write_text("\n".join(sample()))
    for runner in RUNNERS:
        results, done = side.folder / f"{runner}.jsonl", set()
        results.unlink(missing_ok=True)
        while len(done) < SAMPLE_ROWS:
            cost = side.python(HERE / "plain_loop.py", runner, rows, results, OMP_NUM_THREADS="1")
            total.wall, total.cpu = total.wall + cost.wall, total.cpu + cost.cpu
            before, lines = done, results.read_text().splitlines() if results.exists() else []
            done = {json.loads(line)["row"] for line in lines}
            if done == before:
                sys.exit(cost.output)
    return total


def _sample(
    side: Side, name: str, cache: str, *options: str, runners: Sequence[str] = (), every: int = 1
) -> Cost:
    """The step that a cache is named for starts it empty."""
    cells = [f"{row}-{runner}" for row in sample()[::every] for runner in runners or RUNNERS]
    options += tuple(f"--runner={runner}" for runner in runners)
    (listed := side.folder / "cells.txt").write_text("\n".join(cells))
    side.empty(name)
    plugins = ["-prunparity.plugin", "-ponly_cells", "-pno:cacheprovider", "--noconftest"]
    command = ["pytest", *plugins, "--suite=ops", f"--out={name}", "--overwrite", "-q", "--tb=no"]
    cost = side.python("-m", *command, *options, cache=cache, BENCHMARK_CELLS=str(listed))
    return _finished(cost, side.folder / name, cells)


def _solo_slice(side: Side) -> Cost:
    """On the toolchains that gain most from kept tables."""
    runners = "executorch-portable", "executorch-xnnpack", "onnxruntime-cpu"
    return _sample(side, "solo-slice", "solo-slice", "--solo", runners=runners, every=5)


def _accept(side: Side) -> Cost:
    """Of the step `no-baseline`. It prints how many cells it repeats."""
    (side.folder / "accepted.toml").unlink(missing_ok=True)
    command = ["accept", "no-baseline", "--baseline=accepted.toml"]
    return side.python("-m", "runparity", *command, cache="no-baseline")


def _command(side: Side, arguments: list[str]) -> Cost:
    side.empty("command")
    return side.python("-m", "runparity", *arguments, cache="command")


def _whole(side: Side, name: str, shards: int = 1) -> Cost:
    """All of the suite on two cores, or the first of several shards."""
    side.empty(name)
    command = ["runparity", "run", "ops", f"--out={name}", "--overwrite", "-n2"]
    command += [f"--shard=1/{shards}"] if shards > 1 else []
    cells = [f"{row.id}-{runner}" for row in find_rows(["ops"])[0][::shards] for runner in RUNNERS]
    return _finished(side.python("-m", *command, cache=name), side.folder / name, cells)


def _finished(cost: Cost, run: Path, cells: list[str]) -> Cost:
    """A run that stopped early, or lacks a toolchain, would look fast."""
    ran = {cell.id for cell in load_run(run).cells if cell.status not in ("incomplete", "skipped")}
    if others := ran.symmetric_difference(cells):
        sys.exit(f"{cost.output}\n{len(others)} cells are missing or extra, such as {min(others)}")
    return cost


def _one_case(side: Side) -> Cost:
    (side.folder / "my_cases.py").write_text(_ONE_CASE)
    command = ["run", "my_cases.py", "--runner=executorch-portable", "--out=one", "--overwrite"]
    return side.python("-m", "runparity", *command)


def _collect(side: Side) -> Cost:
    """The sixth runner brings the count above 10,000."""
    runners = [f"--runner={name}" for name in (*RUNNERS, "torch-eager")]
    command = ["pytest", "-prunparity.plugin", "--noconftest", "--suite=ops", "--co", "-qq"]
    return side.python("-m", *command, *runners)


def _compare(side: Side, samples: int) -> Cost:
    """It also makes the files that are checked."""
    if not (side.folder / "second.onnx").exists():
        side.python(OWNER, "export")
    return side.python(OWNER, "compare", "first.onnx", SAMPLES=str(samples))


def _check(side: Side, samples: int, *arguments: str, is_cold: bool = True) -> Cost:
    if is_cold:
        side.empty("check")
    command = ["-m", "runparity", "check", *arguments, "--out=checked", "--overwrite"]
    return side.python(*command, cache="check", SAMPLES=str(samples))


def _check_file(side: Side, samples: int, file: str = "first.onnx") -> Cost:
    """The second file finds the cache that the first has left."""
    arguments = [f"{OWNER}:resnet18", f"--inputs={OWNER}:images", f"--artifact={file}"]
    return _check(side, samples, *arguments, is_cold=file == "first.onnx")


def _check_generation(side: Side) -> Cost:
    arguments = [f"--prompt={PROMPT}", f"--generate={TOKENS}", "--runner=executorch-xnnpack"]
    return _check(side, 1, f"hf:{GPT2}", *arguments)


Step = Callable[[Side], Cost]


def _median(step: Step) -> Step:
    def repeat(side: Side) -> Cost:
        costs = sorted((step(side) for _ in range(REPEATS)), key=lambda cost: cost.wall)
        costs[REPEATS // 2].spread = [costs[0].wall, costs[-1].wall]
        return costs[REPEATS // 2]

    return repeat


MAIN: dict[str, Step] = {
    "plain": _plain,
    "solo": lambda side: _sample(side, "solo", "solo", "--solo"),
    "cold": lambda side: _sample(side, "cold", "cold"),
    "warm": _median(lambda side: _sample(side, "warm", "cold")),
    "no-baseline": lambda side: _sample(side, "no-baseline", "no-baseline", "--no-baseline"),
    "list": _median(lambda s: s.python("-m", "runparity", "list", "ops", "--op=aten.remainder")),
    "export": _median(lambda side: side.python("-c", _BARE_EXPORT)),
    "one-case": _median(_one_case),
    "collect": _median(_collect),
    "help": _median(lambda side: side.python("-m", "runparity", "--help")),
}
STEPS: dict[str, Step] = {
    **MAIN,
    **{f"bare-{n}": partial(_compare, samples=n) for n in (1, 32, 1000)},
    **{f"check-{n}": partial(_check_file, samples=n) for n in (1, 32, 1000)},
    "check-1000-again": lambda side: _check_file(side, 1000, "second.onnx"),
    "bare-call": lambda side: side.python(HERE / "first_verdict.py", "bare"),
    "check-call": lambda side: side.python(HERE / "first_verdict.py", "call", 1),
    "check-call-11": lambda side: side.python(HERE / "first_verdict.py", "call", 11),
    "bare-gpt2": lambda side: side.python(OWNER, "generate"),
    "check-gpt2": _check_generation,
    "solo-slice": _solo_slice,
    "accept": _accept,
    **{name: partial(_command, arguments=arguments) for name, arguments in COMMANDS.items()},
    "whole": lambda side: _whole(side, "whole"),
    "quarter": lambda side: _whole(side, "quarter", shards=4),
}
# They do not depend on which runparity is timed.
YARDSTICKS = ("plain", "export", *(step for step in STEPS if step.startswith("bare-")))
