"""No run is kept from before anything that it depends on changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from certify.forging import edit

RUNNER = Path(__file__).parent / "data/certified_runner.py"


@pytest.fixture
def unfinished(honest, copy):
    bundle = copy(honest)
    for file in (*bundle.glob("rows/*sin*/run-3.*"), *bundle.glob("[cr]*.*"), *bundle.glob("st*")):
        file.unlink()
    return bundle


def assert_refused(bundle, result, complaint):
    assert result[0] == 2, result[1]
    assert complaint in result[1]
    assert len(list(bundle.glob("rows/*/*.json"))) == 5
    assert not (bundle / "certificate.json").exists()


@pytest.mark.parametrize(
    ("more", "options", "complaint"),
    [
        (["--cell-timeout", "77"], {}, "cell_timeout was 300.0, and is now 77.0"),
        (["--memory-limit", "9GB"], {}, "memory_limit was None"),
        ([], {"settings": {"cell_timeout": 77}}, "cell_timeout was 300.0"),
        ([], {"faults": {"sin": "flushes"}}, "the runner's options have changed"),
    ],
)
def test_another_option(lab, small, unfinished, more, options, complaint):
    result = lab.certify(small, unfinished, "--resume", *more, **options)
    assert_refused(unfinished, result, complaint)
    assert lab.certify(small, unfinished, "--resume")[0] == 0


def test_another_tolerance_under_the_same_profiles_name(lab, small, unfinished, tmp_path):
    profile = shutil.copytree(small, tmp_path / "profile")
    edit(profile / "profile.json", lambda manifest: manifest["rules"].update(atol=1e-3))
    assert_refused(
        unfinished, lab.certify(profile, unfinished, "--resume"), "tolerances have changed"
    )


@pytest.mark.parametrize(
    ("earlier", "complaint"),
    [
        ({"versions": {"torch": "1"}}, "versions.torch was '1'"),
        ({"hardware": {"cpu": "Z80"}}, "hardware.cpu was 'Z80'"),
        ({"harness": "old"}, "runparity or PyTorch has changed"),
    ],
)
def test_another_toolchain_device_or_runparity(lab, small, unfinished, earlier, complaint):
    edit(unfinished / "system.json", lambda system: system["environment"].update(earlier))
    result = lab.certify(small, unfinished, "--resume")
    assert_refused(unfinished, result, complaint)


def test_an_edited_adapter(small, tmp_path):
    adapter = Path(shutil.copy(RUNNER, tmp_path / "adapter.py"))
    command = [sys.executable, "-m", "runparity", "certify", "--profile", small, "--out", "out"]
    command += ["--runner", "adapter.py:Faulty", "--resume"]
    subprocess.run(command, cwd=tmp_path, check=True)
    adapter.write_text(adapter.read_text().replace("else output\n", "else -output\n"))
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2, done.stdout + done.stderr
    assert "the runner's code, options, toolchain or device have changed" in done.stderr
