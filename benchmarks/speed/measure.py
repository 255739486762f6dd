"""Time and memory of a command with all its processes."""

import contextlib
import resource
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 10


@dataclass
class Cost:
    """`worker_bytes` is the peak of a worker with its children, in each third of the time."""

    wall: float
    cpu: float
    worker_bytes: list[int]
    output: str
    exit_code: int
    # The quickest and the slowest, if this is the median of several.
    spread: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        text = f"{self.wall:8.1f} s wall{self.cpu:8.1f} s CPU"
        if self.spread:
            text += f", from {self.spread[0]:.1f} to {self.spread[1]:.1f} s"
        if self.worker_bytes and all(self.worker_bytes):
            text += ", GB by thirds " + " ".join(f"{p / 1e9:.2f}" for p in self.worker_bytes)
        return text


def measure(command: list[str], environment: dict[str, str], folder: Path) -> Cost:
    started, cpu_before = time.monotonic(), _children_cpu()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen(command, env=environment, cwd=folder, **pipes)
    workers = []
    while True:
        try:
            output, _ = process.communicate(timeout=_SAMPLE_SECONDS)
            break
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                workers.append(max(map(_shared_size, _pytest_workers(process))))
    wall, cpu = time.monotonic() - started, _children_cpu() - cpu_before
    return Cost(wall, cpu, _peaks(workers), output, process.returncode)


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _pytest_workers(root: psutil.Process) -> list[psutil.Process]:
    """xdist's workers read their program from the standard input."""
    return [p for p in _family(root) if "sys.stdin.readline" in " ".join(p.cmdline())] or [root]


def _shared_size(worker: psutil.Process) -> int:
    """PSS divides a page among the processes that share it, so that it is counted once."""
    return sum(process.memory_full_info().pss for process in _family(worker))


def _peaks(samples: list[int]) -> list[int]:
    count = len(samples)
    return [max(samples[count * i // 3 : count * (i + 1) // 3], default=0) for i in range(3)]


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
