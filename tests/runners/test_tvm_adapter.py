import shutil

import pytest
import torch

from runparity import CannotExecute, Unsupported

pytestmark = pytest.mark.tvm


def test_a_reused_folder_runs_the_new_code(build):
    inputs = (torch.ones(2),)
    old, new = build("tvm-llvm", torch.sin, inputs), build("tvm-llvm", torch.cos, inputs)
    still_loaded = old.load()
    shutil.rmtree(old.folder)
    new._replace(folder=new.folder.rename(old.folder)).assert_agrees(inputs)
    torch.testing.assert_close(still_loaded(*inputs), [inputs[0].sin()])


def test_a_converter_that_fails_is_an_error_at_its_node(build):
    def function(x, weight):
        return x.sin(), torch.nn.functional.linear(x, weight, weight[0])

    inputs = (torch.ones(2, 2).half(), torch.ones(2, 2).half())
    with pytest.raises(RuntimeError, match=r"\nFX nodes: linear"):
        build("tvm-llvm", function, inputs)


def test_a_declined_dtype_names_the_operator(build):
    with pytest.raises(Unsupported, match=r"^TypeError: relax.sigmoid requires the input"):
        build("tvm-llvm", torch.sigmoid, (torch.ones(2, dtype=torch.int32),))


def test_a_device_that_is_missing_cannot_execute(build):
    built = build("tvm-llvm", torch.sin, (torch.ones(2),), target={"kind": "llvm"}, device="cuda:9")
    with pytest.raises(CannotExecute, match="cuda:9"):
        built.load()


def test_a_missing_linker_makes_the_runner_unavailable(make_runner):
    runner = make_runner("tvm-llvm")
    runner.linker = "no-such-g++"
    assert "no-such-g++ is missing" in runner.unavailable()
