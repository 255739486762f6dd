"""`check` and `assert_parity`, with a module in hand."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import torch

from harness import wait_until
from runparity import UsageError, assert_parity, check, load_run

RUNNERS = """
import os, signal, torch, runparity

class Right(runparity.Runner):
    name = "right"

    def compile(self, program, folder):
        torch.export.save(program, folder / "m.pt2")

    def load(self, folder):
        return torch.export.load(folder / "m.pt2").module()

class Large(Right):
    name = "large"

    def load(self, folder):
        module = super().load(folder)
        return lambda x: [module(x)[0] * (2 if x.max() > 50 else 1)]

class Crashing(Right):
    name = "crashing"

    def compile(self, program, folder):
        os.kill(os.getpid(), signal.SIGSEGV)
"""


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    file = tmp_path_factory.mktemp("runners") / "own.py"
    file.write_text(RUNNERS)
    return {name.lower(): f"{file}:{name}" for name in ("Right", "Large", "Crashing")}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_local_class_is_exported_afresh_and_nothing_is_written_or_changed(runners):
    class Local(torch.nn.Linear):
        def forward(self, x, scale):
            return torch.nn.functional.dropout(super().forward(x) * scale, 0.5, self.training)

    model, threads = Local(4, 3), torch.get_num_threads()
    inputs, state = (torch.randn(2, 4), 2.0), torch.get_rng_state()
    run = check(model, inputs, runner=runners["right"])
    assert run.answer().headline == "right matches PyTorch on the one sample."
    assert run.cells[0].notes == []
    assert (model.training, torch.get_num_threads(), os.listdir()) == (True, threads, [])
    assert torch.equal(state, torch.get_rng_state())
    assert "<td" in run._repr_html_()


def test_a_module_that_cannot_be_pickled_is_still_checked(runners):
    lock = threading.Lock()
    run = check(lambda x: x + lock.locked(), torch.ones(3), runner=runners["right"])
    assert run.passed
    assert "cannot be pickled" in run.cells[0].notes[0]


def test_the_error_stands_alone(runners):
    samples = (torch.full((1, 4), 100.0 if n in (3, 9) else n / 7) for n in range(12))
    with pytest.raises(AssertionError) as error:
        assert_parity(torch.nn.Linear(4, 3), samples, runner=[runners["right"], runners["large"]])
    said = str(error.value)
    assert said.startswith("right matches PyTorch on all 12 samples. large is wrong on 2 of 12")
    assert "sample 'sample_3'" in said
    assert "(error " in said
    assert "--case" not in said


def test_a_crash_on_either_side_spares_the_caller_and_the_next_call(runners):
    x = torch.ones(3)
    assert check(torch.sin, x, runner=runners["crashing"]).cells[0].status == "crash"
    with pytest.raises(UsageError, match="PyTorch itself"):
        check(lambda x: os.kill(os.getpid(), signal.SIGKILL), x, runner=runners["right"])
    assert_parity(lambda x: x.sin(), x, runner=runners["right"])


def test_out_and_keep_are_written_on_request(runners):
    run = check(torch.sin, torch.ones(3), runner=runners["right"], out="out", keep=Path("built"))
    assert load_run("out").answer() == run.answer()
    assert torch.export.load("built/sin-native-right/m.pt2").module()(torch.zeros(3))[0].sum() == 0
    with pytest.raises(UsageError, match="already holds a run"):
        check(torch.sin, torch.ones(3), runner=runners["right"], out="out")
    with pytest.raises(UsageError, match="layers"):
        check(torch.sin, torch.ones(3), layer=True)


def test_no_process_outlives_a_caller_that_is_killed(runners):
    script = f"""
import os, psutil, signal, torch, runparity
torch.ones(600, 600) @ torch.ones(600, 600)
model = torch.nn.Linear(600, 600)
runparity.assert_parity(model, torch.ones(600, 600), runner={runners["right"]!r})
print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    pids = subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split()
    assert pids

    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, pids)))
