"""The figures of docs/performance.md.

    python benchmarks/speed/run.py FOLDER [STEP]...

Each step keeps its result in FOLDER, and the table shows all that are there.
"""

import itertools
import json
import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import distribution
from pathlib import Path
from statistics import fmean
from typing import Any

from measure import Cost, measure

from runparity import load_run
from runparity._cases.suites import find_rows
from runparity._setup.config import load_config

HERE = Path(__file__).parent.resolve()
SAMPLE_ROWS = 300
DEADLINE = "--cell-timeout=60"
RUNNERS = load_config().default_runners


def sample(folder: Path) -> list[str]:
    """Evenly spaced rows of the ops suite."""
    file = folder / "rows.txt"
    if not file.exists():
        rows = find_rows(["ops"])[0]
        file.write_text(
            "\n".join(rows[i * len(rows) // SAMPLE_ROWS].id for i in range(SAMPLE_ROWS))
        )
    return file.read_text().splitlines()


def plain_results(folder: Path) -> dict[str, dict[str, Any]]:
    return {
        f"{result['row']}-{runner}": result
        for runner in RUNNERS
        for result in map(json.loads, (folder / f"{runner}.jsonl").read_text().splitlines())
    }


def plain(folder: Path) -> Cost:
    total = Cost(0, 0, [], [], "", 0)
    for runner in RUNNERS:
        results, done = folder / f"{runner}.jsonl", set()
        results.unlink(missing_ok=True)
        while len(done) < len(sample(folder)):
            command = [str(HERE / "plain_loop.py"), runner, str(folder / "rows.txt"), str(results)]
            cost = measure([sys.executable, *command], {**os.environ, "OMP_NUM_THREADS": "1"})
            total.wall, total.cpu = total.wall + cost.wall, total.cpu + cost.cpu
            before, lines = done, results.read_text().splitlines() if results.exists() else []
            done = {json.loads(line)["row"] for line in lines}
            if done == before:
                sys.exit(cost.output)
    return total


def with_cache(folder: Path, step: str, owner: str) -> dict[str, str]:
    """The step that owns a cache starts it empty."""
    cache = folder / f"cache-{owner}"
    if step == owner:
        shutil.rmtree(cache, ignore_errors=True)
    return {**os.environ, "RUNPARITY_CACHE_DIR": str(cache)}


def engine(folder: Path, name: str, cache: str, *options: str, passes: bool = False) -> Cost:
    cells = [f"{row}-{runner}" for row in sample(folder) for runner in RUNNERS]
    if passes:
        cells = [c for c, result in plain_results(folder).items() if result["status"] == "pass"]
    (folder / f"{name}.cells").write_text("\n".join(cells))
    environment = {
        **with_cache(folder, name, cache),
        "BENCHMARK_CELLS": str(folder / f"{name}.cells"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
    }
    plugins = ["-prunparity.plugin", "-ponly_cells", "-pno:cacheprovider", "--noconftest"]
    command = ["pytest", *plugins, "--suite=ops", f"--out={folder / name}", "--overwrite", "-q"]
    cost = measure([sys.executable, "-m", *command, "--tb=no", DEADLINE, *options], environment)
    return finished(cost, folder / name, cells)


def whole(folder: Path, name: str, cache: str, *options: str) -> Cost:
    command = ["runparity", "run", "ops", f"--out={folder / name}", "--overwrite", DEADLINE]
    cost = measure([sys.executable, "-m", *command, *options], with_cache(folder, name, cache))
    cells = [f"{row.id}-{runner}" for row in find_rows(["ops"])[0] for runner in RUNNERS]
    return finished(cost, folder / name, cells)


def finished(cost: Cost, run: Path, cells: list[str]) -> Cost:
    """A run that stopped early, or lacks a toolchain, would look fast."""
    ran = {cell.id for cell in load_run(run).cells if cell.status not in ("incomplete", "skipped")}
    if others := ran.symmetric_difference(cells):
        sys.exit(f"{cost.output}\n{len(others)} cells are missing or extra, such as {min(others)}")
    return cost


def collect(_: Path) -> Cost:
    """The sixth runner brings the count above 10,000."""
    runners = [f"--runner={name}" for name in (*RUNNERS, "torch-eager")]
    command = ["pytest", "-prunparity.plugin", "--noconftest", "--suite=ops", "--co", "-qq"]
    return measure([sys.executable, "-m", *command, *runners])


def peer(flow: str) -> Cost:
    operators = distribution("executorch").locate_file("executorch/backends/test/suite/operators")
    plugins = ["-ppeer_sample", "-pno:cacheprovider", "-pno:logging"]
    # A .venv in the clone would otherwise put the suite under our own pytest settings.
    settings = [f"-c{os.devnull}", f"--rootdir={operators}", "--import-mode=importlib"]
    confcut = f"--confcutdir={operators}/.."
    command = ["pytest", *plugins, *settings, confcut, f"-mflow_{flow}", "-q", "--tb=no"]
    environment = {**os.environ, "PYTHONPATH": str(HERE), "OMP_NUM_THREADS": "1"}
    return measure([sys.executable, "-m", *command, str(operators)], environment)


STEPS: dict[str, Callable[[Path], Cost]] = {
    "plain": plain,
    "cold": lambda folder: engine(folder, "cold", "cold"),
    "warm": lambda folder: engine(folder, "warm", "cold"),
    "passes": lambda folder: engine(folder, "passes", "passes", passes=True),
    "no-baseline": lambda folder: engine(folder, "no-baseline", "no-baseline", "--no-baseline"),
    "two": lambda folder: engine(folder, "two", "two", "-n2"),
    "peer-portable": lambda _: peer("portable"),
    "peer-xnnpack": lambda _: peer("xnnpack"),
    "collect": collect,
    "help": lambda _: measure([sys.executable, "-m", "runparity", "--help"]),
    "whole": lambda folder: whole(folder, "whole", "whole", "-n2"),
    "whole-one": lambda folder: whole(folder, "whole-one", "whole-one"),
    "whole-solo": lambda folder: whole(folder, "whole-solo", "whole", "-n2", "--solo"),
}


def report(folder: Path) -> None:
    files = {step: folder / f"{step}.json" for step in STEPS}
    costs = {s: Cost(**json.loads(file.read_text())) for s, file in files.items() if file.exists()}
    for step, cost in costs.items():
        print(f"{step:14}{cost.wall:8.1f} s wall{cost.cpu:8.1f} s CPU")
        for what, peaks in (("process", cost.process_bytes), ("worker", cost.worker_bytes)):
            if peaks and all(peaks):
                print(f"  largest {what}, GB by thirds:", *(f"{p / 1e9:.2f}" for p in peaks))
        for line in cost.output.splitlines():
            if line.startswith("peer:"):
                print(" ", line)
    if "plain" in costs:
        report_gains(folder, costs)
    for one, two in (("cold", "two"), ("whole-one", "whole")):
        if {one, two} <= costs.keys():
            print(f"{two}: -n 2 gains {costs[one].wall / costs[two].wall:.2f}x")
    if {"whole", "whole-solo"} <= costs.keys():
        compare({c.id: c.status for c in load_run(folder / "whole-solo").cells}, folder / "whole")


def report_gains(folder: Path, costs: dict[str, Cost]) -> None:
    results = plain_results(folder)
    startup = sum(float((folder / f"{runner}.startup").read_text()) for runner in RUNNERS)
    passing = startup + sum(r["seconds"] for r in results.values() if r["status"] == "pass")
    for step in (s for s in ("cold", "no-baseline", "passes", "warm") if s in costs):
        plain_seconds = passing if step == "passes" else costs["plain"].wall
        print(f"{step}: {plain_seconds / costs[step].wall:.2f}x the loop's {plain_seconds:.0f} s")
        compare({cell: result["status"] for cell, result in results.items()}, folder / step)
    if "two" in costs:
        compare({cell: result["status"] for cell, result in results.items()}, folder / "two")
    if "cold" in costs:
        report_runners(results, folder / "cold")


def report_runners(plain: dict[str, dict[str, Any]], cold: Path) -> None:
    """Mean seconds of a cell, in the plain loop and in the cold run."""
    cells = load_run(cold).cells
    for runner, packed in itertools.product(RUNNERS, (True, False)):
        if own := [cell for cell in cells if (cell.runner, cell.packed) == (runner, packed)]:
            loop = fmean(plain[cell.id]["seconds"] for cell in own)
            how, run = "packed" if packed else "alone", fmean(cell.seconds for cell in own)
            print(f"{runner:20}{len(own):4} {how:7}{loop:6.2f} s in the loop{run:6.2f} s cold")


def compare(alone: dict[str, str], packed: Path) -> None:
    cells = load_run(packed).cells
    different = [cell for cell in cells if alone.get(cell.id) != cell.status]
    print(f"{packed.name}: {sum(cell.packed for cell in cells)} of {len(cells)} cells packed")
    print(f"{packed.name}: cached", dict(Counter(cell.runner for cell in cells if cell.cached)))
    print(f"{packed.name}: {len(different)} statuses differ from those alone")
    for cell in different:
        print(f"  {cell.id}: {alone.get(cell.id)} alone, {cell.status} (packed: {cell.packed})")


if __name__ == "__main__":
    results_folder = Path(sys.argv[1]).resolve()
    results_folder.mkdir(parents=True, exist_ok=True)
    for chosen in sys.argv[2:] or STEPS:
        if chosen != "report":
            measured = STEPS[chosen](results_folder)
            if measured.exit_code not in (0, 1):
                sys.exit(measured.output)
            (results_folder / f"{chosen}.json").write_text(json.dumps(asdict(measured)))
    report(results_folder)
