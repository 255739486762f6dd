"""Time and memory of a command with all its processes."""

import contextlib
import resource
import subprocess
import time
from dataclasses import dataclass

import psutil

_SAMPLE_SECONDS = 5


@dataclass
class Cost:
    """`peak_bytes` is the largest single process, in each third of the time."""

    wall: float
    cpu: float
    peak_bytes: list[int]
    output: str


def largest_process(root: psutil.Process) -> int:
    sizes = [0]
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
    return max(sizes)


def measure(command: list[str], environment: dict[str, str] | None = None) -> Cost:
    started, cpu_before = time.monotonic(), _children_cpu()
    process = psutil.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    samples = []
    while True:
        try:
            output, _ = process.communicate(timeout=_SAMPLE_SECONDS)
            break
        except subprocess.TimeoutExpired:
            samples.append(largest_process(process))
    count = len(samples)
    thirds = [max(samples[count * i // 3 : count * (i + 1) // 3], default=0) for i in range(3)]
    return Cost(time.monotonic() - started, _children_cpu() - cpu_before, thirds, output)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
