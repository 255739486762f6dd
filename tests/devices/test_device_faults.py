"""Whose fault it is, through the engine and a real sshd."""

import platform

import psutil
import pytest
import torch

from harness import ROOT, cells_by_case, finish, job_of, runparity, start, wait_until
from runparity import UsageError, load_run

ECHO = f"{ROOT}/tests/devices/data/echo_runner.py:Echo"
FAULTS = ("none", "error", "segv", "hang", "shutdown", "wrong", "silence")


def row(fault):
    inputs = (torch.tensor([float(FAULTS.index(fault)), 7.0]),)
    return job_of(lambda: (lambda x: x.clone(), inputs), name=fault)


@pytest.fixture
def echo(configure, sshd):
    return configure(ECHO, {**sshd.table, "environment": {"SIGNS": str(sshd.keys)}})


def test_the_programs_faults_are_verdicts_and_cost_no_new_login(make_engine, echo, sshd):
    engine = make_engine(cache_size=0)
    cells = [engine.evaluate(row(f), echo).cell for f in ("error", "segv", "wrong", "none")]
    assert [cell.status for cell in cells] == ["error", "crash", "mismatch", "pass"]
    assert cells[1].message == "echo died of SIGSEGV"
    assert sshd.logins == 2, "one to describe the device, and one to execute"
    assert engine.evaluate(row("shutdown"), echo).cell.status == "incomplete"
    assert engine.evaluate(row("none"), echo).cell.status == "pass"
    engine.close()
    assert sshd.leftovers == []
    assert not list(sshd.folder.rglob("injected"))


def test_a_hang_is_a_timeout_and_the_killed_worker_leaves_nothing(make_engine, echo, sshd):
    engine = make_engine(cache_size=0)
    assert engine.evaluate(row("none"), echo).cell.status == "pass"
    engine.new_attempt = expiring(engine, (sshd.keys / "hanging").exists)
    assert engine.evaluate(row("hang"), echo).cell.status == "timeout"
    sleeper = int((sshd.keys / "hanging").read_text())
    wait_until(lambda: not sshd.leftovers and not is_running(sleeper))


def test_a_device_that_falls_silent_is_no_timeout(make_engine, echo, sshd):
    engine = make_engine(cache_size=0)
    assert engine.evaluate(row("none"), echo).cell.status == "pass"
    (session,) = (child for child in sshd.process.children() if child.children())
    (sshd.keys / "session").write_text(str(session.pid))
    (sshd.keys / "listener").write_text(str(sshd.process.pid))
    make_attempt = engine.new_attempt
    engine.new_attempt = expiring(engine, lambda: sshd.process.poll() is not None)
    try:
        cell = engine.evaluate(row("silence"), echo).cell
    finally:
        session.kill()
    assert cell.status == "incomplete"
    assert "cannot be reached" in cell.message

    engine.new_attempt = make_attempt
    assert {engine.evaluate(row("none"), echo).cell.status for _ in range(2)} == {"incomplete"}
    logins = sshd.start().logins
    assert engine.evaluate(row("none"), echo).cell.status == "incomplete"
    assert sshd.logins == logins, "a device that stayed away is left alone"


def test_a_device_that_is_down_from_the_start_gives_no_skips(make_engine, echo, sshd):
    sshd.stop()
    outcome = make_engine(cache_size=0).evaluate(row("none"), echo)
    assert outcome.cell.status == "incomplete"
    assert outcome.environment.hardware == {"device": "not reached"}


@pytest.mark.parametrize(("key", "words"), [("user", "host key differs"), (None, "is not in")])
def test_host_keys_are_checked_whatever_ssh_is_told(shared_pool, echo, sshd, key, words):
    sshd.trust(key)
    lax = "StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes\n"
    (sshd.folder / "ssh_config").write_text(lax)
    with pytest.raises(UsageError, match=words):
        shared_pool.describe(echo)
    assert sshd.logins == 0


def test_a_refused_login_and_a_missing_folder_name_their_cures(shared_pool, configure, sshd):
    with pytest.raises(UsageError, match="Set `identity`"):
        shared_pool.describe(configure(ECHO, {**sshd.table, "identity": str(sshd.folder / "host")}))
    with pytest.raises(UsageError, match="Set `folder`"):
        shared_pool.describe(configure(ECHO, {**sshd.table, "folder": str(sshd.folder / "none")}))


def test_any_command_that_gives_a_shell_reaches_a_device(make_engine, configure):
    spec = configure(ECHO, {"shell": ["sh", "-c", "printf 'Welcome\\nno newline'; exec sh"]})
    outcome = make_engine(cache_size=0).evaluate(row("none"), spec)
    assert (outcome.cell.status, outcome.environment.hardware["transport"]) == ("pass", "shell")


CASES = """
import torch
from runparity import case

@case
def first():
    return torch.neg, (torch.ones(2),)

@case
def second():
    return torch.neg, (torch.ones(13),)
"""
# It holds the second case until the test has cut the power.
PREFIX = """#!/bin/sh
case "$*" in *13xf32*) mkdir "$SIGNS/holding" 2>/dev/null && sleep 600 ;; esac
exec qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu "$@"
"""


@pytest.mark.slow
@pytest.mark.iree
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it expects an x86 host")
def test_a_run_that_loses_its_device_resumes(open_runner, configure, sshd, tmp_path):
    open_runner("iree-aarch64")
    (tmp_path / "cases.py").write_text(CASES)
    (prefix := sshd.keys / "prefix").write_text(PREFIX)
    prefix.chmod(0o755)
    signs = {"SIGNS": str(sshd.keys)}
    configure("iree-aarch64", {**sshd.table, "command": [str(prefix)], "environment": signs})
    options = ["--runner", "subject", "--solo", "--out", "run"]
    process = start("runparity", "run", "cases.py", *options, cwd=tmp_path)
    wait_until(lambda: (sshd.keys / "holding").exists() or process.poll() is not None)
    sshd.stop()
    status, output = finish(process)
    cells = cells_by_case(tmp_path / "run")
    assert (status, cells["first"].status, cells["second"].status) == (3, "pass", "incomplete"), (
        output
    )
    assert "device board was lost" in cells["second"].message
    assert len(sshd.leftovers) == 1

    sshd.start()
    status, output = runparity("run", "--resume", "--out", "run", cwd=tmp_path)
    run = load_run(tmp_path / "run")
    assert status == 0, output
    assert [(cell.status, cell.execution) for cell in run.cells] == [("pass", "emulated")] * 2
    assert run.cells[0] == cells["first"]
    assert "emulated by qemu-aarch64" in (tmp_path / "run/matrix.html").read_text()
    assert sshd.leftovers == [], "the next connection removes what the power cut left"


def expiring(engine, condition):
    """Attempts whose deadline comes when the condition holds, however slow the machine."""
    make = engine.new_attempt

    def new_attempt(*seconds):
        attempt = make(*seconds)
        check = attempt.check_clock

        def check_clock():
            if condition():
                attempt.seconds = 0
                attempt.restart_clock()
            check()

        attempt.check_clock = check_clock
        return attempt

    return new_attempt


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
