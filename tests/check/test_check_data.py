"""A user's samples, and the figures and gates of their task."""

from pathlib import Path

import numpy as np
import pytest
import torch

from harness import runparity
from made_runs import cli
from runparity import load_run
from runparity._engine.blame import Invalid
from runparity._runs.diff import compare

FILE = Path(__file__).with_name("data") / "shipped.py"
NET = f"{FILE}:net"
LOADER = """
import torch

def batches():
    data = torch.utils.data.TensorDataset(torch.randn(11, 40), torch.arange(11) % 5, torch.ones(11))
    return torch.utils.data.DataLoader(data, batch_size=4, shuffle=True)
"""
ROUNDING_RUNNER = """
from runparity.runners.pytorch import Eager

class LastDigit(Eager):
    name = "last-digit"

    def load(self, folder):
        instance = super().load(folder)
        return lambda *inputs: [out.nextafter(out.roll(1)) for out in instance(*inputs)]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def vectors_of(subject):
    return [vector for group in subject.groups() for vector in group]


def test_a_folder_as_numpy_users_save_it(subject_of, monkeypatch):
    monkeypatch.setattr("runparity._api.cases._MAX_KEPT_VECTORS", 1)
    Path("data/cats").mkdir(parents=True)
    for name in ("10", "2", "cats/1"):
        np.savez(f"data/{name}.npz", x=np.full(40, 0.1), ids=np.int32(3))
    for name in ("._2.npz", "labels.csv"):
        Path("data", name).write_text("no arrays")
    subject = subject_of(NET, "data")
    assert subject.is_streamed
    assert [vector.name for vector in vectors_of(subject)] == ["2", "10", "cats/1"]
    x, ids = subject.example.calls[0]
    assert torch.equal(x, torch.full((1, 40), 0.1))
    assert (ids.tolist(), ids.dtype) == ([3], torch.int64)
    assert {
        "x was given a batch axis",
        "x was converted from float64 to float32",
        "ids was converted from int32 to int64",
        "read 3 samples from 3 files",
        "left out of data, as of a type that the model does not take: the file labels.csv",
        "left out of data, as hidden: the item ._2.npz",
    } <= {*subject.notes}


@pytest.mark.parametrize(
    ("x", "ids", "value"), [(1.0, 1.5, "1.5"), (1e300, 1, "1e+300"), (2**24 + 1, 1, "16777217")]
)
def test_a_conversion_that_would_change_a_value_is_refused(subject_of, x, ids, value):
    np.savez("in.npz", x=np.full((1, 40), x), ids=[ids])
    with pytest.raises(Invalid) as refusal:
        subject_of(NET, "in.npz")
    assert f"converting would change {value}" in str(refusal.value)


def test_a_shuffling_loader_with_labels_and_a_short_last_batch(subject_of, monkeypatch):
    monkeypatch.setattr("runparity._api.cases._MAX_KEPT_VECTORS", 1)
    Path("loader.py").write_text(LOADER)
    subject = subject_of(NET, "loader.py:batches")
    *_, last = vectors = vectors_of(subject)
    assert [vector.calls[0][0].shape for vector in vectors] == [(4, 40)] * 3
    assert last.counted.tolist() == [True, True, True, False]
    assert "item 2 of each batch is no input of the model, and was left out" in subject.notes


def test_what_a_function_loses_is_said_or_refused(subject_of):
    Path("loader.py").write_text(
        LOADER.replace("shuffle", "drop_last")
        + "x, ids = torch.ones(1, 40), torch.ones(1).long()\n"
        + "named, listed, empty = [(x, ids, ['a.png'])], [{'x': x, 'ids': [1]}], []"
    )
    assert {
        "read 2 samples from loader.py:batches, each a batch, with 8 rows in all",
        "batches has drop_last=True, so it omits a short last batch",
        "item 2 of each batch is no tensor, and was left out",
    } <= {*subject_of(NET, "loader.py:batches", "loader.py:named").notes}
    with pytest.raises(Invalid, match="the input ids is a list"):
        subject_of(NET, "loader.py:listed")
    with pytest.raises(Invalid, match="empty gives no sample"):
        subject_of(NET, "loader.py:batches", "loader.py:empty")


def test_batches_are_brought_to_the_size_of_an_artifact(subject_of):
    Path("loader.py").write_text(LOADER)
    vectors = vectors_of(subject_of(NET, "loader.py:batches", batch=3))
    assert {vector.calls[0][0].shape for vector in vectors} == {(3, 40)}
    assert sum(3 if v.counted is None else v.counted.sum() for v in vectors) == 11


def test_a_gate_fails_a_cell_that_passes_and_excuses_none(tmp_path):
    Path("loader.py").write_text(LOADER)
    Path("own.py").write_text(ROUNDING_RUNNER)
    faulty = FILE.with_name("off_by_one.py")
    runners = ["torch-eager", "own.py:LastDigit", f"{faulty}:OffByOne"]
    options = ["--inputs=loader.py:batches", "--require=top1>=0.5", "--require=snr>=200"]
    status, said = runparity(
        "check", NET, *options, *(f"--runner={r}" for r in runners), "--out=out", cwd=tmp_path
    )
    assert status == 1, said
    run = load_run("out")
    exact, _, wrong = run.cells
    assert [cell.kind for cell in run.cells] == [None, "requirement", "values"]
    assert (exact.status, exact.agreement[0].predictions) == ("pass", 11)
    assert wrong.agreement[0].requirements == {"top1>=0.5": True}
    assert "snr>=200 NOT MET" in said
    assert "Inputs: read 3 samples from loader.py:batches, each a batch, with 11 rows" in said
    assert "**not met**" in Path("out/matrix.md").read_text()
    assert "fails only a requirement" in cli("explain", "out", "-k", "last-digit").output

    before = run.model_copy(update={"cells": [exact]})
    ungated = [figure.model_copy(update={"requirements": {}}) for figure in wrong.agreement]
    after = before.model_copy(
        update={"cells": [exact.model_copy(update={"agreement": ungated, "gates": []})]}
    )
    (change,) = compare(before, after).changes
    assert change.kind == "drift"
    assert "snr exact ->" in change.detail


def test_a_gate_that_cannot_be_measured_is_refused():
    Path("pair.py").write_text("import torch\nnet = torch.nn.Linear(2, 2), torch.ones(1, 2)")
    result = cli("check", "pair.py:net", "--require=top5>=0.9")
    assert result.exit_code == 2
    assert "top5 cannot be measured on float32[1, 2]" in result.output
