"""Functions and .pt2 files become the cases that users mean."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.export import Dim

from runparity._base.imports import import_file
from runparity._check.cases import declare
from runparity._check.source import parse_source


def outputs(subject, index=0):
    return subject.run_eager(subject.vectors[index])[0]


@pytest.fixture(scope="module")
def net(models):
    return import_file(models).Net().eval()


@pytest.fixture(scope="module")
def saved(net, tmp_path_factory):
    """It has an argument, a keyword, a constant and a dynamic batch."""
    batch = Dim("batch", max=8)
    program = torch.export.export(
        net,
        (torch.randn(2, 4),),
        {"scale": 3, "ids": torch.tensor([1, 9])},
        dynamic_shapes={"x": {0: batch}, "scale": None, "ids": {0: batch}},
    )
    path = tmp_path_factory.mktemp("my modèls") / "Net v2.PT2"
    with path.open("wb") as file:
        torch.export.save(program, file)
    return path


def test_a_program_keeps_its_weights_constants_and_dynamic_sizes(net, saved, subject_of, tmp_path):
    x, ids = torch.randn(1, 4), torch.tensor([4])
    np.savez(tmp_path / "one.npz", ids=ids, x=x)
    subject = subject_of(saved, tmp_path / "one.npz")
    assert [vector.name for vector in subject.vectors] == ["example", "one"]
    assert torch.equal(outputs(subject, 1)[0], net(x, ids, 3)["y"])
    assert {int(size.upper) for size in subject.exported.range_constraints.values()} == {8}
    assert parse_source(str(saved)).name == "Net_v2"


def test_a_program_is_cast(saved, subject_of):
    subject = subject_of(saved, dtype="float16")
    assert [tensor.dtype for tensor in subject.vectors[0].calls[0]] == [torch.half, torch.long]
    assert outputs(subject)[0].dtype == torch.half


def test_a_program_with_state_and_no_example_starts_afresh(subject_of, tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor([5.0]))

        def forward(self, x):
            return self.total.add_(1) + 0 * x

    program = torch.export.export(Counter(), (torch.ones(1),))
    program.example_inputs = None
    torch.export.save(program, tmp_path / "counter.pt2")
    subject = subject_of(tmp_path / "counter.pt2")
    assert [outputs(subject)[0].item() for _ in range(2)] == [6, 6]


def test_a_function_runs_for_inference_in_the_dtype_asked_for(models, subject_of):
    subject = subject_of(f"{models}:net", dtype="bfloat16")
    assert outputs(subject)[0].dtype == torch.bfloat16
    assert torch.equal(outputs(subject)[0], outputs(subject)[0])


def test_a_function_that_takes_the_dtype_does_its_own_casting(models, subject_of):
    subject = subject_of(f"{models}:takes_dtype", dtype="float16")
    assert [tensor.dtype for tensor in subject.vectors[0].calls[0]] == [torch.half, torch.float]


def test_casting_leaves_a_shared_module_as_it_was(models, subject_of, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 4), "float32"))
    subject = subject_of(f"{models}:shared", tmp_path / "x.npy", dtype="float16")
    assert outputs(subject)[0].dtype == torch.half
    assert import_file(models).shared.weight.dtype == torch.float


def test_nested_inputs_have_the_names_of_export(models, subject_of, tmp_path):
    np.savez(tmp_path / "in.npz", pair_1=np.float32([10]), pair_0=np.float32([1]))
    assert outputs(subject_of(f"{models}:nested", tmp_path / "in.npz"))[0].item() == 31


def test_every_spelling_of_the_inputs_gives_one_answer(models, subject_of, tmp_path):
    x, ids = np.arange(12, dtype="float32").reshape(3, 4), np.array([0, 5, 9])
    np.savez(tmp_path / "named.npz", ids=ids, x=x)
    np.savez_compressed(tmp_path / "in order.npz", x, ids)
    with (tmp_path / "ODD.NPZ").open("wb") as file:
        np.savez(file, X=np.asfortranarray(x.astype(">f4")), IDS=ids)
    save_file({"x": torch.tensor(x), "ids": torch.tensor(ids)}, tmp_path / "named.safetensors")
    subject = subject_of(f"{models}:net", *sorted(tmp_path.iterdir()))
    assert [vector.name for vector in subject.vectors] == ["ODD", "in order", "named", "named+"]
    assert all(torch.equal(outputs(subject, i)[0], outputs(subject)[0]) for i in range(4))


def test_a_program_in_a_variable_serves_one_dtype_after_another(subject_of, tmp_path):
    (tmp_path / "held.py").write_text(
        "import torch\nprogram = torch.export.export(torch.nn.Linear(4, 3), (torch.ones(4),))"
    )
    dtypes = ("native", "float16", "native")
    before, half, after = (subject_of(f"{tmp_path}/held.py:program", dtype=d) for d in dtypes)
    assert outputs(half)[0].dtype == torch.half
    assert before.inputs_digest == after.inputs_digest


def test_weights_drawn_on_import_are_the_same_in_every_process(tmp_path):
    files = [tmp_path / "one.py", tmp_path / "two.py"]
    for file in files:
        file.write_text("import torch\nnet = torch.nn.Linear(4, 3)")
        declare(f"{file}:net", inputs=[], dtypes=["native"])
    assert torch.equal(*(import_file(file).net.weight for file in files))


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_with_weight_norm_is_cast(models, subject_of):
    assert outputs(subject_of(f"{models}:normed", dtype="float16"))[0].dtype == torch.half


def test_numpys_default_floats_are_cast_too(models, subject_of, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 4)))
    subject = subject_of(f"{models}:shared", tmp_path / "x.npy", dtype="float16")
    assert outputs(subject)[0].dtype == torch.half


@pytest.mark.parametrize(("name", "answer"), [("wrapped", 9), ("Merges", 18)])
def test_open_keywords_go_by_name_and_eval_is_called(models, subject_of, tmp_path, name, answer):
    np.savez(tmp_path / "in.npz", by=np.float32([1]), x=np.float32([10]))
    assert outputs(subject_of(f"{models}:{name}", tmp_path / "in.npz"))[0].item() == answer


def test_a_reference_without_a_finite_value_is_warned_of(models, dry_run):
    source = f"{models}:overflows"
    assert dry_run(source, "native") == []
    (warning,) = dry_run(source, "float16")
    assert "no finite value in float16" in warning
