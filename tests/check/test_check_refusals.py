"""A wrong call says what was expected, exits with 2 and writes nothing."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from made_runs import cell, cli, run, saved
from runparity._check import tensor_files

X, IDS = np.ones((2, 4), "float32"), np.array([1, 2])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("runs/*"))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    class Upcasts(torch.nn.Module):
        def forward(self, x, ids):
            return x.double() + ids[:, None]

    path = tmp_path_factory.mktemp("program") / "model.pt2"
    torch.export.save(torch.export.export(Upcasts(), (torch.tensor(X), torch.tensor(IDS))), path)
    return path


def refusal(*arguments):
    result = cli("check", *arguments)
    assert result.exit_code == 2, result.output
    assert "Traceback" not in result.output
    assert len(result.output.splitlines()) < 8, result.output
    return result.output


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        ({"input": X, "ids": IDS}, "the model has no input input; x is missing"),
        ({"x": X[:1], "ids": IDS}, "dimension 0 of x is 1, not 2"),
        ({"x": X[0], "ids": IDS}, "x has rank 1, not 2"),
        ({"x": X, "ids": IDS / 2}, "ids is float64, not int64, and converting would change 0.5"),
        ({"arr_0": X}, "ids is missing"),
    ],
)
def test_inputs_that_do_not_fit_a_program(program, arrays, problem):
    np.savez("in.npz", **arrays)
    said = refusal(program, "--inputs", "in.npz")
    assert problem in said
    assert "expected  x float32[2, 4], ids int64[2]" in said


def test_sizes_that_a_function_cannot_take(models):
    np.savez("in.npz", x=np.ones((2, 5), "float32"), ids=IDS)
    said = refusal(f"{models}:net", "--inputs", "in.npz")
    assert "expected  inputs like x float32[2, 4], ids int64[2]" in said
    assert "found     x float32[2, 5], ids int64[2]" in said


def test_files_of_different_shapes(models):
    np.savez("a.npz", x=X, ids=IDS)
    np.savez("b.npz", x=X[:1], ids=IDS[:1])
    said = refusal(f"{models}:net", "--inputs", "a.npz", "--inputs", "b.npz")
    assert "Expected what a.npz has" in said


@pytest.mark.parametrize("name", ["in.npz", "in.npy", "in.safetensors"])
def test_a_file_of_inputs_that_is_cut_off(models, tmp_path, name):
    from safetensors.numpy import save_file

    np.savez("in.npz", x=X)
    np.save("in.npy", X)
    save_file({"x": X}, "in.safetensors")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    assert "cut off or damaged" in refusal(f"{models}:shared", "--inputs", name)


def test_inputs_that_are_no_numbers_or_too_many(models, monkeypatch):
    np.savez("objects.npz", input=np.array([{}]))
    Path("photo.png").touch()
    np.save("text.npy", np.array(["hello"]))
    np.savez_compressed("large.npz", input=np.zeros(10_000))
    monkeypatch.setattr(tensor_files, "MAX_INPUT_BYTES", 5000)
    for name, words in [
        ("objects.npz", "nothing is unpickled"),
        ("text.npy", "inputs are numbers"),
        ("large.npz", "the limit is"),
        ("absent.npz", "there is no file"),
        (models, "names no function"),
        ("photo.png", "takes .npz, .npy or .safetensors, not photo.png. Only hf:NAME has"),
    ]:
        assert words in refusal(f"{models}:shared", "--inputs", name)


def test_a_program_that_is_not_whole(program, tmp_path):
    (tmp_path / "cut.pt2").write_bytes(program.read_bytes()[:-100])
    torch.save({"weight": torch.ones(1)}, "weights.pt2")
    with zipfile.ZipFile(program) as whole, zipfile.ZipFile("custom.pt2", "w") as changed:
        for name in whole.namelist():
            changed.writestr(
                name, whole.read(name).replace(b"aten.add.Tensor", b"mine.add.default")
            )
    assert "cut off" in refusal("cut.pt2")
    assert "no exported program" in refusal("weights.pt2")
    assert "mine.add" in refusal("custom.pt2")


def test_an_archive_of_several_programs(program):
    from torch.export.pt2_archive._package import package_pt2

    loaded = torch.export.load(program)
    package_pt2("two.pt2", exported_programs={"encoder": loaded, "decoder": loaded})
    assert "holds several programs" in refusal("two.pt2")


def test_the_file_that_fails_is_the_one_described(tmp_path):
    (tmp_path / "pairs.py").write_text(
        "import torch, runparity as r\n"
        "vectors, sizes = [r.Vector('a', torch.ones(6))], [{0: torch.export.Dim.AUTO}]\n"
        "case = r.Case(lambda x: x.view(-1, 2), vectors, sizes)"
    )
    np.save("odd.npy", np.ones(7, "float32"))
    np.save("even.npy", np.ones(8, "float32"))
    said = refusal("pairs.py:case", "--inputs", "odd.npy", "--inputs", "even.npy")
    assert "found     x float32[7]" in said


def test_a_program_with_dtypes_in_its_graph_is_not_cast(program):
    assert "names float64. Export it in float16" in refusal(program, "--dtype", "fp16")


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        ("branches", [], "Expected a model that torch.export.export can trace"),
        ("noisy", [], "draws random numbers"),
        ("raises", [], "own_models.py, line 53: raises fails: FileNotFoundError"),
        ("needs", [], "needs the argument 'size'"),
        ("number", [], "Expected (module, inputs)"),
        ("Net", [], "Give --inputs, a file that holds x, ids, scale (optional)"),
        ("nett", [], "Did you mean 'net'?"),
        ("", [], "names no function"),
        ("integers", ["--dtype", "half"], "no floating input or weight"),
        ("captures", ["--dtype", "half"], "stays in float32"),
        ("ignores", ["--dtype", "half"], "none of its tensors is float16"),
        ("ignores", ["--dtype", "float64"], "none of its tensors is float64"),
        ("net", ["--dtype", "int8"], "a floating dtype"),
        ("net", ["--runner", "torch-eagre"], "Did you mean 'torch-eager'?"),
    ],
)
def test_functions_that_give_no_model(models, function, options, words):
    assert words in refusal(f"{models}:{function}", *options)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("absent.pt2", "there is no file absent.pt2"),
        ("model.onnx", "there is no file"),
        ("openai/whisper-tiny", "write hf:openai/whisper-tiny"),
        ("hf:./absent", "neither a folder nor a name"),
        ("hf:", "neither a folder nor a name"),
        ("hf:.", "holds no config.json"),
    ],
)
def test_names_of_no_model(model, words):
    assert words in refusal(model)


def test_nothing_in_the_folder_is_lost(models, tmp_path):
    earlier = saved(run(cell()), tmp_path / "earlier")
    results = (earlier / "results.json").read_text()
    assert "already holds a run" in refusal(f"{models}:net", "--out", earlier)
    assert "another model" in refusal(f"{models}:net", "--out", earlier, "--resume")
    assert "random" in refusal(f"{models}:noisy", "--out", earlier, "--overwrite")
    (earlier / "check.py").write_text("mine")
    assert "not runparity's" in refusal(f"{models}:net", "--out", earlier, "--overwrite")
    assert (earlier / "results.json").read_text() == results
    assert (earlier / "check.py").read_text() == "mine"
