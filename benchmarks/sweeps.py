"""What sweeps cost.

python benchmarks/sweeps.py half RUNNER...    the 16-bit sweeps, on two cores and a cold cache
python benchmarks/sweeps.py judging           values judged in a second, on one core
python benchmarks/sweeps.py whole FUNCTION RUNNER OUT    all of float32, with the peak memory
"""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil


def run(*words):
    """The seconds that `runparity run sweeps` takes, and the peak memory of all its processes."""
    command = [sys.executable, "-m", "runparity", "run", "sweeps", "--no-cache", *words]
    started, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            # Forked workers share pages, which the proportional size counts once.
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(2)
    if process.returncode > 1:
        sys.exit(f"{' '.join(command)} ended with status {process.returncode}.")
    return time.monotonic() - started, peak


def half(*runners):
    for runner in runners:
        with tempfile.TemporaryDirectory() as folder:
            dtypes = "--dtype", "float16", "--dtype", "bfloat16"
            seconds, _ = run(*dtypes, "--runner", runner, "-n", "2", "--out", folder)
        print(f"{runner}: {seconds:.0f} s", flush=True)


def whole(function, runner, out):
    seconds, peak = run("--case", f"{function}_full", "--runner", runner, "--out", out)
    print(f"{function} on {runner}: {seconds:.0f} s, and at most {peak / 1e9:.2f} GB")


def judging():
    """References, allowances, verdicts and figures: all but making the inputs and running them."""
    import torch

    from runparity._api.records import Declarations
    from runparity._cases.suites import find_rows
    from runparity._engine.subject import Subject
    from runparity._jobs import job_for
    from runparity._judge.policy import load_policy
    from runparity._sweeps.evaluator import Sweeper
    from runparity._workers.column import Response

    torch.set_num_threads(1)
    rows = {row.id: row for row in find_rows(["sweeps"])[0]}
    rules = load_policy(None).rules("", [], "", None)
    for name in ("exp", "log", "sin", "tanh", "gelu", "relu"):
        subject = Subject(job_for(rows[f"sweeps/{name}-float32"]), 300)
        kernels = {
            "a correctly rounded kernel": lambda y: y,
            "one that is wrong everywhere": lambda y: y * 1.01 + 0.01,
        }
        for title, spoil in kernels.items():
            sweeper, seconds = Sweeper(subject, rules, Declarations()), 0.0
            for (vector,) in subject.groups():
                answer = spoil(subject.sweep.in_float64(vector.calls[0][0].double())).float()
                started = time.process_time()
                sweeper.add(vector, Response([[answer]]))
                seconds += time.process_time() - started
            speed = sweeper.figures().inputs / seconds / 1e6
            print(f"{name}, {title}: {speed:.1f} million values a second", flush=True)


if __name__ == "__main__":
    commands = {each.__name__: each for each in (half, whole, judging)}
    if sys.argv[1:2] and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
