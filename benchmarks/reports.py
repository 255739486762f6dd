"""Time the journal, merge and reports on synthetic runs, and opening matrix.html in Chromium.

Usage: python benchmarks/reports.py [--page-only]
"""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from runparity import Cell, Environment, Run, VectorResult, load_run
from runparity._api.cases import CATEGORIES
from runparity._api.records import Element, Shard, worst_of
from runparity._runs.defects.naming import name_defects
from runparity._runs.journal import Journal
from runparity._runs.merge import merge
from runparity._runs.store import save_run, write_reports

SIZES = (10_000, 100_000)
PAGE_CELLS = 50_000
RUNNERS = [f"runner-{letter}" for letter in "abcde"]
DTYPES = ("float32", "float16", "bfloat16", "float64")
SHARDS = 4
STATUS_WEIGHTS = {"pass": 75, "unsupported": 12, "mismatch": 8, "error": 5}
ENVIRONMENTS = {name: Environment(runner=name, version="1.0") for name in RUNNERS}


def vector(category: str, is_wrong: bool, rng: random.Random) -> VectorResult:
    used = rng.uniform(2, 1000) if is_wrong else rng.random()
    elements = [
        Element(index=[i], expected=rng.random(), actual=rng.random(), error=used, allowance=1)
        for i in range(6 if is_wrong else 1)
    ]
    return VectorResult(
        name=category,
        category=category,
        status="mismatch" if is_wrong else "pass",
        kind="values" if is_wrong else None,
        max_abs_error=used,
        allowance_used=used,
        worst=elements[0],
        samples=elements[1:],
    )


def cell(number: int, rng: random.Random) -> Cell:
    row, runner = number // len(RUNNERS), RUNNERS[number % len(RUNNERS)]
    operator, dtype = f"op{row // 20}", DTYPES[row % len(DTYPES)]
    case = f"{operator}[{row // len(DTYPES)}]"
    (status,) = rng.choices(list(STATUS_WEIGHTS), list(STATUS_WEIGHTS.values()))
    wrong = rng.choice(CATEGORIES) if status == "mismatch" else None
    ran = status in ("pass", "mismatch")
    vectors = [vector(name, name == wrong, rng) for name in CATEGORIES if ran]
    return Cell(
        id=f"synthetic/{case}-{dtype}-{runner}",
        case=case,
        dtype=dtype,
        runner=runner,
        environment=runner,
        ops=[f"aten.{operator}.default"],
        status=status,
        kind=worst_of(vectors).kind if ran else None,
        message="" if status == "pass" else f"{status} in kernel {rng.choice('abcdefgh')}",
        vectors=vectors,
        inputs_digest=f"{row:016x}",
        log_tail="" if ran else "\n".join(f"at {rng.getrandbits(64):x}" for _ in range(20)),
    )


def cells(count: int) -> list[Cell]:
    rng = random.Random(0)
    return [cell(number, rng) for number in range(count)]


@contextmanager
def timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[step] = seconds.get(step, 0) + time.process_time() - start


def write_shards(count: int, folder: Path, seconds: dict[str, float]) -> list[Path]:
    everything = cells(count)
    parts = [folder / f"shard-{index + 1}" for index in range(SHARDS)]
    for index, part in enumerate(parts):
        part.mkdir()
        finished = everything[index::SHARDS]
        planned = [c.model_copy(update={"status": "incomplete", "vectors": []}) for c in finished]
        shard = Shard(index=index + 1, count=SHARDS, plan="benchmark")
        with timed(seconds, "journal"):
            journal = Journal(part, Run(cells=planned, shard=shard))
            for one in finished:
                journal.add(one, ENVIRONMENTS[one.runner])
            save_run(load_run(part), part)
            journal.discard()
    return parts


def pipeline(count: int) -> dict[str, float]:
    seconds: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name:
        parts = write_shards(count, Path(name), seconds)
        with timed(seconds, "merge and reports"):
            merge(parts, Path(name) / "merged")
    return {**seconds, "total": sum(seconds.values())}


def page_opening(chromium: str) -> str:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        run = Run(cells=cells(PAGE_CELLS), environments=ENVIRONMENTS)
        name_defects(run, ())
        write_reports(run, Path(name), ".html")
        file = Path(name) / "matrix.html"
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        seconds, cpu_seconds = [], []
        for _ in range(5):
            page = browser.new_page()
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable")
            page.goto(file.as_uri())
            page.wait_for_selector(".defect")
            painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
            seconds.append(page.evaluate(f"{painted}.then(() => performance.now() / 1000)"))
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            cpu_seconds += [m["value"] for m in metrics if m["name"] == "ProcessTime"]
            page.close()
        return (
            f"{file.stat().st_size / 1e6:.0f} MB, loaded and drawn in {median(seconds):.2f} s "
            f"({median(cpu_seconds):.2f} CPU seconds in the renderer)"
        )


def print_scaling() -> None:
    small, large = (pipeline(count) for count in SIZES)
    print(f"{'CPU seconds':20}{SIZES[0]:>10,}{SIZES[1]:>10,}     ratio")
    for step, seconds in small.items():
        print(f"{step:20}{seconds:10.2f}{large[step]:10.2f}{large[step] / seconds:10.1f}")


def main() -> None:
    if "--page-only" not in sys.argv:
        print_scaling()
    chromium = shutil.which("chromium")
    opening = page_opening(chromium) if chromium else "not measured: chromium is not on PATH"
    print(f"matrix.html of {PAGE_CELLS:,} cells: {opening}")


if __name__ == "__main__":
    main()
