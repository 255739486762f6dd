"""Runs that are spread over gateways and shards."""

import os
import socket
import subprocess
import sys

import pytest

from harness import SCRIPTED, runparity, write_suite
from runparity import load_run

SERVE = """
import socket, sys
from execnet.script import socketserver
from execnet.gateway_base import get_execmodel
socketserver.execmodel = get_execmodel("main_thread_only")
socketserver.startserver(socket.socket(fileno=int(sys.argv[1])), loop=False)
"""


@pytest.fixture
def gateways(tmp_path):
    """Two hosts on loopback, each with its own folder, copy of the suite and cache."""
    processes, options = [], []
    for name in ("left", "right"):
        home = tmp_path / name
        home.mkdir()
        own = {
            "RUNPARITY_CACHE_DIR": str(home / "cache"),
            "SCRIPTED_DIARY": str(tmp_path / "diary"),
        }
        with socket.create_server(("127.0.0.1", 0)) as server:
            command = [sys.executable, "-c", SERVE, str(server.fileno())]
            processes.append(
                subprocess.Popen(
                    command, cwd=home, env=os.environ | own, pass_fds=[server.fileno()]
                )
            )
            options.append(f"--tx=socket=127.0.0.1:{server.getsockname()[1]}//id={name}")
    yield options
    for process in processes:
        process.kill()
        process.wait()


def test_a_run_survives_the_death_of_a_gateway(tmp_path, gateways):
    faults = {f"plain{index}": "nothing" for index in range(6)}
    faults |= {"fatal": "compile_kill_gateway", "loud": "compile_segfault"}
    for folder in (tmp_path, tmp_path / "left", tmp_path / "right"):
        write_suite(folder / "mine.py", **faults)
    status, output = runparity(
        "run", "mine.py", "--runner", SCRIPTED, "--out=a", *gateways, cwd=tmp_path
    )
    assert status == 1, output
    run = load_run(tmp_path / "a")
    assert [cell.status for cell in run.cells] == ["pass"] * 7 + ["crash"]
    assert {cell.worker for cell in run.cells} == {"left", "right"}
    assert all(run.environments[cell.environment].host for cell in run.cells)
    assert any("was lost" in note for note in run.notes)
    assert "last words" in (tmp_path / "a" / run.cells[-1].log).read_text()
    assert not list(tmp_path.glob("[lr]*/a"))


def test_shards_share_out_the_cells_and_merge(tmp_path):
    lines = [f"@case\ndef c{index}():\n    pass\n" for index in range(5)]
    (tmp_path / "mine.py").write_text("from runparity import case\n" + "".join(lines))
    # An unavailable default runner gives cells without the cost of importing torch.
    (tmp_path / "absent.py").write_text(
        "import runparity\nclass Absent(runparity.Runner):\n    name = 'absent'\n"
        "    packages = ['no-such-kit']\n    compile = load = print\n"
    )
    (tmp_path / "runparity.toml").write_text("default_runners = ['absent.py:Absent']\n")
    for name, shard, *more in (("a", "1/2"), ("b", "2/2", "-n", 2), ("empty", "9/9")):
        status, output = runparity(
            "run", "mine.py", "--shard", shard, "--out", name, *more, cwd=tmp_path
        )
        # Skipped cells are no verdict, while an empty shard is no fault.
        assert status == (0 if name == "empty" else 3), output
    first, second, empty = (load_run(tmp_path / name) for name in ("a", "b", "empty"))
    assert [len(run.cells) for run in (first, second, empty)] == [3, 2, 0]
    assert first.shard.plan == second.shard.plan != ""
    assert "pip install no-such-kit" in first.cells[0].message
    assert runparity("merge", "a", "b", "--out", "whole", cwd=tmp_path)[0] == 3
    assert sorted(cell.case for cell in load_run(tmp_path / "whole").cells) == [
        f"c{i}" for i in range(5)
    ]
