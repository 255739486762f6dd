import platform
import signal
import subprocess

import pytest
import torch

from runparity import CannotExecute, Unsupported

pytestmark = pytest.mark.iree


def test_the_first_recipe_leaves_the_program_as_exported(build):
    inputs = (torch.tensor([True, False]), torch.ones(2))
    with pytest.raises(Unsupported, match=r"torch.aten.__and__.Tensor\nFX nodes: and_1\n"):
        build("iree-cpu", lambda flags, x: (flags & flags, x + 1), inputs)


def test_writes_in_place_wait_for_a_later_recipe(build, counter):
    with pytest.raises(Unsupported, match=r"write in place.*\nFX nodes: add_, mul_"):
        build("iree-cpu", counter, (torch.ones(2),))


def test_a_tensor_literal_is_no_write_in_place(build):
    build("iree-cpu", lambda: torch.arange(2) * torch.tensor([3, 4]), ()).assert_agrees(())


def test_a_cast_that_changes_only_the_sign_keeps_its_dtype(build):
    inputs = (torch.tensor([200], dtype=torch.uint8), torch.tensor([-3], dtype=torch.int8))
    built = build("iree-cpu", lambda u, i: (u.to(torch.int8), i.to(torch.uint8)), inputs)
    built.assert_agrees(inputs)


def test_the_last_recipe_takes_batch_norm_beside_what_needs_decomposing(build):
    def function(flags, x, mean):
        return flags & flags, torch.nn.functional.batch_norm(x, mean, mean + 1)

    inputs = (torch.tensor([True, False]), torch.randn(2, 3), torch.ones(3))
    build("iree-cpu", function, inputs, recipe="core-aten").assert_agrees(inputs)


def test_large_bfloat16_weights_take_the_other_importer(build):
    inputs = (torch.eye(64, dtype=torch.bfloat16)[:2],)
    built = build("iree-cpu", torch.nn.Linear(64, 32, bias=False).bfloat16(), inputs)
    built.assert_agrees(inputs, rtol=0, atol=0)
    assert "FxImporter" in built.notes


def test_a_cross_target_compiles_and_does_not_execute(build):
    other = "x86_64" if platform.machine() in ("aarch64", "arm64") else "aarch64"
    target = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={other}-linux-gnu",
        "--iree-llvmcpu-target-cpu=generic",
    ]
    built = build("iree-cpu", torch.sin, (torch.ones(2),), target=target)
    with pytest.raises(CannotExecute):
        built.load()


def test_an_unknown_flag_is_quoted(build):
    with pytest.raises(RuntimeError, match=r"^iree-compile: Unknown .* '--no-such-flag'"):
        build("iree-cpu", torch.sin, (torch.ones(2),), flags=["--no-such-flag"])


def test_a_compiler_that_dies_is_a_crash(build, tmp_path, monkeypatch):
    compiler = tmp_path / "iree-compile"
    compiler.write_text("#!/bin/sh\necho 'LLVM ERROR: injected' >&2\nkill -KILL $$\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("IREE_TOOL_PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"^LLVM ERROR: injected") as raised:
        build("iree-cpu", torch.cos, (torch.ones(2),))
    assert isinstance(raised.value.__cause__, subprocess.CalledProcessError)
    assert raised.value.__cause__.returncode == -signal.SIGKILL


def test_a_users_float64_flag_replaces_the_default(make_runner):
    flag = "--iree-input-demote-f64-to-f32=true"
    flags = make_runner("iree-cpu", flags=[flag]).describe()["flags"]
    assert [given for given in flags if "f64" in given] == [flag]


def test_a_write_to_the_device_array_of_an_input_shows(build):
    inputs = torch.zeros(3), torch.tensor([1]), torch.ones(1)
    instance = build("iree-cpu", lambda x, at, new: x.index_put((at,), new), inputs).load()
    assert instance(*inputs)[0].tolist() == inputs[0].tolist() == [0, 1, 0]
