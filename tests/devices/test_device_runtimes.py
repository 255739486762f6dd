"""IREE and TVM on each kind of device, for real."""

import platform
import signal
import subprocess
import time

import pytest
import torch
from runparity.runners.devices import wheel_file

from harness import ROOT, wait_until
from runparity import DeviceLost, UsageError
from runparity._api.runner import read_facts

IREE = pytest.param("iree-aarch64", marks=pytest.mark.iree)
TVM = pytest.param("tvm-aarch64", marks=pytest.mark.tvm)
needs_qemu = pytest.mark.skipif(platform.machine() != "x86_64", reason="it expects an x86 host")


class Everything(torch.nn.Module):
    def forward(self, table, index, rows, *typed):
        looked_up = torch.nn.functional.embedding(index, table)
        return looked_up, rows + rows, ~typed[0], *(tensor + tensor for tensor in typed[1:])


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([30.0, 2.0]))

    def forward(self, x):
        self.total.add_(x)
        return (self.total * 2,)


def inputs(rows=3, index=1):
    return (
        torch.arange(128.0).reshape(2, 64),
        torch.tensor([index]),
        torch.arange(rows * 2.0).reshape(2, rows).t().bfloat16().contiguous(),
        torch.tensor([True, False]),
        torch.tensor([1 + 2.0**-40, torch.nan], dtype=torch.float64),
        torch.tensor([1.5, -torch.inf], dtype=torch.float16),
        torch.tensor([2.0**100], dtype=torch.bfloat16),
        torch.tensor([2**40 + 1]),
        torch.tensor([-60], dtype=torch.int8),
        torch.tensor([100], dtype=torch.uint8),
        torch.tensor(3.0),
        torch.zeros(0, 3),
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """`Everything`, compiled once for each runner's name."""
    folders = {}

    def built(runner):
        if runner.name not in folders:
            rows = {0: torch.export.Dim("rows", max=16)}
            shapes = (None, None, rows, (None,) * len(inputs()[3:]))
            program = torch.export.export(Everything(), inputs(), dynamic_shapes=shapes)
            folders[runner.name] = tmp_path_factory.mktemp("built") / "it's é"
            folders[runner.name].mkdir()
            runner.compile(program, folders[runner.name])
        return folders[runner.name]

    return built


def assert_exact(runner, folder, rows=5):
    actual, expected = runner.load(folder)(*inputs(rows)), list(Everything()(*inputs(rows)))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_only_its_own_call_fails(runner, folder):
    with pytest.raises(subprocess.CalledProcessError) as death:
        runner.load(folder)(*inputs(index=2**31 - 1))
    assert death.value.returncode == -signal.SIGSEGV
    with pytest.raises(RuntimeError, match=r"(?i)mismatch|match_cast"):
        runner.load(folder)(torch.ones(3, 64), *inputs()[1:])
    assert_exact(runner, folder, rows=2)


def assert_emulated(runner, transport):
    hardware = runner.hardware()
    assert runner.execution == "emulated"
    assert "qemu-aarch64" in hardware["emulator"]
    assert (hardware["platform"], hardware["transport"]) == ("linux-aarch64", transport)
    assert hardware["features"] == []


@needs_qemu
@pytest.mark.parametrize("name", [IREE, TVM])
def test_without_a_configuration_qemu_executes(open_runner, built, name):
    runner = open_runner(name)
    assert_emulated(runner, "local")
    assert_exact(runner, built(runner))


@needs_qemu
@pytest.mark.parametrize("name", [IREE, TVM])
def test_over_ssh_one_login_serves_all_and_nothing_stays(open_runner, built, sshd, name):
    runner = open_runner(name, sshd.table)
    assert_emulated(runner, "ssh")
    assert_only_its_own_call_fails(runner, built(runner))
    assert sshd.logins == len(sshd.leftovers) == 1
    runner.close()
    assert sshd.leftovers == []


@pytest.mark.iree
@pytest.mark.parametrize("name", ["iree-aarch64", "iree-vulkan"])
def test_state_carries_over_and_each_instance_starts_afresh(open_runner, tmp_path, name):
    runner = open_runner(name)
    runner.recipe = "turbine-decompositions"
    runner.compile(torch.export.export(Counter(), (torch.ones(2),)), tmp_path)
    instance = runner.load(tmp_path)
    totals = [instance(torch.full((2,), step))[0].tolist() for step in (1.0, 10.0)]
    assert totals == [[62, 6], [82, 26]]
    assert runner.load(tmp_path)(torch.ones(2))[0].tolist() == [62, 6]
    assert "repeats the earlier ones" in " ".join(read_facts(tmp_path)[0])


@pytest.mark.iree
def test_lavapipe_is_a_software_device_by_any_runner(open_runner, monkeypatch):
    driver = f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
    monkeypatch.setenv("VK_ICD_FILENAMES", driver)
    by_hand = {"target": ["--iree-hal-target-device=vulkan"], "driver": "vulkan"}
    for runner in (open_runner("iree-vulkan"), open_runner("iree-cpu", **by_hand)):
        hardware = runner.hardware()
        assert (runner.execution, hardware["software_device"]) == ("emulated", True)
        assert hardware["device"].startswith("software device: llvmpipe")


@pytest.mark.iree
def test_the_vulkan_driver_is_refused_for_code_built_for_the_cpu(open_runner):
    with pytest.raises(UsageError, match="Use iree-vulkan"):
        open_runner("iree-cpu", driver="vulkan://0")


@pytest.mark.iree
def test_without_a_vulkan_driver_the_runner_names_the_cure(open_runner):
    pytest.importorskip("iree.runtime")
    device = {"environment": {"VK_ICD_FILENAMES": "/dev/null"}}
    assert (
        "Install a GPU's driver" in open_runner("iree-vulkan", device, or_skip=False).unavailable()
    )


@needs_qemu
@pytest.mark.iree
def test_the_label_follows_the_device_and_not_the_name(open_runner, sshd, tmp_path):
    target = ["--iree-llvmcpu-target-triple=x86_64-linux-gnu"]
    real = open_runner("iree-aarch64", sshd.table, target=target)
    assert real.execution == "native"
    assert "sse2" in real.hardware()["features"]
    open_runner("iree-aarch64")
    wrapper = tmp_path / "real-board"
    wrapper.write_text('#!/bin/sh\nexec qemu-x86_64 "$@"\n')
    wrapper.chmod(0o755)
    hidden = open_runner("iree-cpu", {"command": "./real-board", "emulated": False})
    assert hidden.execution == "emulated"
    assert hidden.hardware()["emulator"].startswith("qemu-x86_64")


@pytest.mark.iree
def test_wrong_pairs_of_runner_and_device_are_refused(open_runner, monkeypatch, tmp_path):
    pytest.importorskip("iree.runtime")
    with pytest.raises(UsageError, match="this machine's CPU"):
        open_runner("iree-cpu", {"ssh": "127.0.0.1"})
    with pytest.raises(UsageError, match="only TVM can use"):
        open_runner("iree-aarch64", {"rpc": "127.0.0.1:9"})
    with pytest.raises(UsageError, match="name it with --tx"):
        open_runner("torch-eager", {})
    broken = open_runner("iree-cpu", {"command": ["no-such-prefix"]}, or_skip=False)
    assert "does not start on device board" in broken.unavailable()
    monkeypatch.setenv("RUNPARITY_DEVICE_TOOLS", str(tmp_path))
    if platform.machine() != "aarch64":
        reason = open_runner("iree-aarch64", or_skip=False).unavailable()
        assert "scripts/fetch-device-tools iree-base-runtime==" in reason


@pytest.mark.tvm
def test_tvms_own_rpc_server_outlives_a_crash_and_a_hang(open_runner, built, python_rpc, tmp_path):
    device = {"rpc": f"127.0.0.1:{python_rpc.port}", "key": "board"}
    with pytest.raises(UsageError, match="another key"):
        open_runner("tvm-llvm", {**device, "key": "other"})
    runner = open_runner("tvm-llvm", device)
    assert (runner.execution, runner.hardware()["transport"]) == ("native", "rpc")
    assert_only_its_own_call_fails(runner, built(runner))

    (hanging := tmp_path / "hanging").mkdir()
    source = b"int pause(); __attribute__((constructor)) void hang() { pause(); }"
    command = ["cc", "-x", "c", "-", "-shared", "-o", hanging / "model.so"]
    subprocess.run(command, input=source, check=True)
    runner.deadline = time.monotonic()
    with pytest.raises(DeviceLost):
        runner.load(hanging)()
    runner.deadline += 600
    assert_exact(runner, built(runner))

    runner.close()
    wait_until(lambda: not list((python_rpc.folder / "tmp").rglob("*.so")))
    assert_exact(runner, built(runner))
    python_rpc.stop()
    for _ in ("the session is cut", "no new one starts"):
        with pytest.raises(DeviceLost, match="device board"):
            assert_exact(runner, built(runner))


@needs_qemu
@pytest.mark.tvm
def test_an_rpc_server_under_qemu_is_emulated(open_runner, built, server):
    open_runner("tvm-aarch64")
    runtime = wheel_file("apache-tvm", "tvm/lib/libtvm_runtime.so", "aarch64").parent
    ffi = wheel_file("apache-tvm-ffi", "tvm_ffi/lib/libtvm_ffi.so", "aarch64").parent
    headers = wheel_file("apache-tvm-ffi", "tvm_ffi/__init__.py", "x86_64").with_name("include")
    program = server.folder / "server"
    command = ["aarch64-linux-gnu-gcc", ROOT / "tests/devices/data/rpc_server.c", "-o", program]
    command += [f"-I{headers}", f"-L{runtime}", f"-L{ffi}", f"-Wl,-rpath,{runtime}:{ffi}"]
    subprocess.run([*command, "-Wl,--no-as-needed", "-ltvm_runtime", "-ltvm_ffi"], check=True)
    qemu = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
    server.launch(*qemu, program, server.port, server.folder)

    device = {"rpc": f"127.0.0.1:{server.port}"}
    foreign = open_runner("tvm-llvm", device, or_skip=False)
    assert "does not load a library for x86_64" in foreign.unavailable()
    runner = open_runner("tvm-aarch64", device)
    assert_emulated(runner, "rpc")
    assert_only_its_own_call_fails(runner, built(runner))
