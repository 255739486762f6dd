"""PyTorch cannot take a run down."""

import platform

import pytest

from harness import cells_by_case, json_in, runparity

CASES = """
import ctypes, functools, signal, time, torch
from runparity import Case, Vector, case

X = torch.tensor([1.0, 2.0])

def hang(*_):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(10**6)

@case
def first():
    return torch.sin, (X,)

@case
def dies_when_built():
    ctypes.string_at(0)

@case
def traps():
    vectors = [Vector("ordinary", torch.tensor([4])), Vector("huge", torch.tensor([-(2**63)]))]
    return Case(lambda x: torch.div(x, -1, rounding_mode="trunc"), vectors)

@case
def hangs():
    return hang, (X,)

@case
def last():
    return torch.cos, (X,)
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_crash_or_a_hang_costs_one_row(tmp_path, workers):
    (tmp_path / "mine.py").write_text(CASES)
    options = ["--cell-timeout", 25] if workers == 1 else ["-k", "not hangs", "-n", workers]
    arguments = ["run", "mine.py", "--runner", "torch-eager", "--out", "a", *options]
    status, output = runparity(*arguments, cwd=tmp_path)
    assert status == 1, output
    cells = cells_by_case(tmp_path / "a")
    said = {"dies_when_built": "SIGSEGV"}
    said |= {"hangs": "ran for 25 s"} if workers == 1 else {}
    said |= {"traps": "SIGFPE"} if platform.machine() == "x86_64" else {}
    for name, words in said.items():
        assert (cells[name].status, words in cells[name].message) == ("invalid", True)
    assert (cells["first"].status, cells["last"].status) == ("pass", "pass")


def test_the_time_budget_ends_a_hang_and_blames_no_case(tmp_path):
    (tmp_path / "mine.py").write_text(CASES)
    arguments = ["mine.py", "--case", "hangs", "--runner", "torch-eager", "--out", "a"]
    assert runparity("run", *arguments, "--time-budget", 8, cwd=tmp_path)[0] == 3
    assert "time budget" in cells_by_case(tmp_path / "a")["hangs"].message


def test_list_selects_cases_by_name(tmp_path):
    (tmp_path / "mine.py").write_text(CASES)
    status, output = runparity("list", "mine.py", "--case", "last", "--json", cwd=tmp_path)
    assert (status, [each["case"] for each in json_in(output)]) == (0, ["last"])


def test_selecting_by_operator_survives_a_crash(tmp_path):
    (tmp_path / "mine.py").write_text(CASES)
    arguments = ["list", "mine.py", "-k", "not hangs", "--op", "aten.cos", "--json"]
    status, output = runparity(*arguments, cwd=tmp_path)
    assert (status, [each["case"] for each in json_in(output)]) == (0, ["last"])
