"""A runner that executes in Python has no device to tell it that the machine is emulated."""

import platform
import shutil
import subprocess
import sys

import pytest

from runparity import load_run
from runparity._base import emulation

QEMU = f"qemu-{platform.machine()}"
VENDOR = "/sys/class/dmi/id/sys_vendor"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the signs are Linux's")


@pytest.mark.skipif(not shutil.which(QEMU), reason="run scripts/fetch-device-tools for QEMU")
def test_python_under_qemu_knows_it():
    script = "import sys; exec(open(sys.argv[1]).read()); print(host_emulator())"
    command = [QEMU, sys.executable, "-IS", "-c", script, emulation.__file__]
    assert subprocess.check_output(command, text=True).startswith(QEMU)


@pytest.mark.parametrize(
    ("signs", "is_emulated"),
    [
        ({}, False),
        ({VENDOR: "QEMU", "systemd-detect-virt": "kvm"}, False),
        ({VENDOR: "QEMU"}, True),
        ({"/proc/device-tree/model": "FVP Base RevC"}, True),
        ({"/proc/sys/kernel/arch": "another"}, True),
    ],
)
def test_the_signs_of_an_emulated_machine(monkeypatch, signs, is_emulated):
    for reader in ("_read", "_printed"):
        monkeypatch.setattr(emulation, reader, lambda name, *_: signs.get(name, ""))
    assert bool(emulation.host_emulator.__wrapped__()) == is_emulated


def test_an_emulated_host_gives_no_hardware_certificate(lab, small, tmp_path, monkeypatch):
    monkeypatch.setattr("runparity._workers.environments.host_emulator", lambda: "qemu-aarch64")
    status, output = lab.certify(small, bundle := tmp_path / "out")
    assert status == 0
    assert "conformant (emulated: not a hardware certificate)" in output
    assert {cell.execution for cell in load_run(bundle).cells} == {"emulated"}
    assert "qemu-aarch64" in (bundle / "certificate.html").read_text()
    status, output = lab("verify", bundle, "--profile", small, "--require-hardware")
    assert status == 1
    assert "--require-hardware is not met" in output
