"""Time and memory of a command with all its processes."""

import contextlib
import resource
import subprocess
import time
from dataclasses import dataclass

import psutil

_SAMPLE_SECONDS = 10


@dataclass
class Cost:
    """The peaks are of each third of the time: one process, and a worker with its children."""

    wall: float
    cpu: float
    process_bytes: list[int]
    worker_bytes: list[int]
    output: str
    exit_code: int


def measure(command: list[str], environment: dict[str, str] | None = None) -> Cost:
    started, cpu_before = time.monotonic(), _children_cpu()
    process = psutil.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    largest, workers = [], []
    while True:
        try:
            output, _ = process.communicate(timeout=_SAMPLE_SECONDS)
            break
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                largest.append(max(p.memory_info().rss for p in _family(process)))
                workers.append(max(map(_shared_size, _pytest_workers(process))))
    wall, cpu = time.monotonic() - started, _children_cpu() - cpu_before
    return Cost(wall, cpu, _peaks(largest), _peaks(workers), output, process.returncode)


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
