"""Device tables, and the labels of machines that cannot be had here."""

import os
import subprocess

import pytest
from runparity.runners.devices import Device, Facts, with_gpu
from runparity.runners.iree._tool import choose, listed_devices

from harness import ROOT
from runparity import UsageError

CORE = "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: {}\n\n"
BOARD = {
    "machine": "aarch64",
    "system": "Linux",
    "board": "Some Board Rev 1.4\0",
    "cpuinfo": CORE.format("0xd05") * 2 + CORE.format("0xd0b"),
}


def record(device=None, machine="aarch64", **changes):
    printed = "".join(f"\n@@{name}\n{text}\n" for name, text in {**BOARD, **changes}.items())
    return Facts(printed).record(device or Device(), machine)


def test_a_board_is_native_and_names_each_kind_of_core():
    found = record()
    assert "emulator" not in found
    assert found["device"] == (
        "Some Board Rev 1.4, implementer 0x41 part 0xd05 + implementer 0x41 part 0xd0b"
    )
    assert (found["platform"], found["features"]) == ("linux-aarch64", ["asimd", "fp"])
    assert "emulator" not in record(machine="armv7a")
    assert "emulator" not in record(vendor="QEMU", hypervisor="kvm")


@pytest.mark.parametrize(
    "signs",
    [
        {"machine": "riscv64"},
        {"kernel_machine": "x86_64"},
        {"cpuinfo": "vendor_id: AuthenticAMD\nflags: sse2"},
        {"board": "linux,dummy-virt"},
        {"vendor": "QEMU", "hypervisor": "qemu"},
        {"board": "FVP Base RevC"},
        {"parent": "/usr/bin/qemu-aarch64-static"},
        {"device": Device(emulated=True)},
        {"device": Device(command=["taskset", "-c", "1", "/opt/arm/armie", "--"])},
    ],
)
def test_any_sign_of_emulation_counts(signs):
    assert "emulated by" in record(**signs)["device"]


@pytest.mark.parametrize(
    ("name", "is_software"),
    [
        ("pthread-0x004", True),
        ("pthread", True),
        ("cpu-haswell-Some Processor", True),
        ("Some Processor", True),
        ("Mali-G610", False),
    ],
)
def test_opencl_on_the_cpu_is_a_software_device(name, is_software):
    found = with_gpu({"cpu": "Some Processor"}, name, "opencl")
    assert ("emulator" in found) == is_software


def test_a_gpu_is_preferred_to_software_unless_that_is_named():
    entry = "# --device=vulkan://{}\n#   {}\n# ===---===\ntype: {}\n"
    devices = listed_devices(entry.format("a", "Soft", "cpu") + entry.format("b", "Mali", "gpu"))
    assert [device.is_software for device in devices] == [True, False]
    chosen = [choose(devices, uri) for uri in ("vulkan", "vulkan://0", "vulkan://a", "vulkan://2")]
    assert chosen == [devices[1], devices[0], devices[0], None]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"SSH": " pi@board:2222 "}, {"ssh": "pi@board", "port": 2222}),
        ({"ssh": "ssh://pi@[::1]", "port": 22}, {"ssh": "pi@::1", "port": 22}),
        ({"rpc": "board", "port": 9090}, {"rpc": "board", "port": 9090}),
        ({"command": "taskset -c '0, 1'"}, {"command": ["taskset", "-c", "0, 1"]}),
        ({"environment": {"THREADS": 2}}, {"environment": {"THREADS": "2"}}),
    ],
)
def test_ordinary_spellings_of_a_table(configure, table, expected):
    assert expected.items() <= configure("tvm-aarch64", table).device.items()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"ssh": "a", "rpc": "b:1"}, "Keep one"),
        ({"ssh": "-v"}, "is no address"),
        ({"ssh": "-v@board"}, "is no address"),
        ({"ssh": ""}, "is no address"),
        ({"ssh": "board:70000"}, "no valid port"),
        ({"rpc": "board"}, "no valid port"),
        ({"rpc": "board:1", "command": "taskset"}, "where the server starts"),
        ({"identity": "key"}, "without ssh"),
        ({"ssh": "board", "identity": "missing"}, "no identity file"),
        ({"environment": {"A B": "1"}}, "no variable's name"),
        ({"comand": "x"}, "Did you mean 'command'"),
    ],
)
def test_a_bad_table_names_its_cure(configure, table, words):
    with pytest.raises(UsageError, match=words):
        configure("tvm-aarch64", table)


def test_the_fetch_script_refuses_what_is_no_runtime(tmp_path):
    environment = {**os.environ, "RUNPARITY_DEVICE_TOOLS": str(tmp_path)}
    command = [ROOT / "scripts/fetch-device-tools", "numpy"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "Write it as iree-base-runtime==" in done.stderr
