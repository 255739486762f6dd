"""What the tests share: the command line, scripted faults, and rows made on the spot."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from runparity import case, load_run
from runparity._cases.suites import Row
from runparity._jobs import job_for
from runparity._workers.specs import RunnerSpec

ROOT = Path(__file__).parents[1]
SCRIPTED_FILE = ROOT / "tests/engine/data/scripted.py"
SCRIPTED = f"{SCRIPTED_FILE}:Scripted"
PACKING = f"{SCRIPTED_FILE}:Packing"
_PATIENCE_SECONDS = 300


def start(module, *arguments, cwd, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env={**inherited, **{key: str(value) for key, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    """The exit status and all that was printed."""
    output, _ = process.communicate(timeout=_PATIENCE_SECONDS)
    return process.returncode, output


def runparity(*arguments, cwd, **environment):
    return finish(start("runparity", *arguments, cwd=cwd, **environment))


def cells_by_case(folder):
    return {cell.case: cell for cell in load_run(folder).cells}


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


def job_of(function, name="case", dtype="native", **options):
    definition = case(name=name, dtypes=None if dtype == "native" else [dtype])(function)
    return job_for(Row("tests", "tests", "", definition, "", dtype), **options)


def build_row(row):
    from runparity._cases.building import build_case

    return build_case(row.case, job_for(row).build)


def spec_of(target, **options):
    return RunnerSpec(name="scripted", selector=target, target=target, options=options)


def write_suite(path, **faults):
    """A file of cases, each with the fault that the scripted runners act out for it."""
    lines = ["import sys", f"sys.path.append({str(SCRIPTED_FILE.parent)!r})"]
    lines += ["from runparity import case", "from scripts import scripted"]
    for name, fault in faults.items():
        lines += ["@case", f"def {name}():", f"    return scripted({fault!r})"]
    path.write_text("\n".join(lines) + "\n")
    return path


def json_in(output):
    """What a command printed as JSON. Some builds of torch write to stderr before or after it."""
    return json.JSONDecoder().raw_decode(output, re.search(r"(?m)^[\[{]$", output).start())[0]
