"""Many samples of a large model: most are only compared with those judged in full."""

import pytest
from torch import nn

from harness import job_of, spec_of
from runparity import Case, Rng, Vector

RUNNER = """
import torch
from runparity.runners.pytorch import Eager

class Marked(Eager):
    name = "marked"

    def load(self, folder):
        instance = super().load(folder)

        def call(x):
            (out,) = instance(x)
            out[0, 3] += 0.01 * (x[0, 0] == 7)
            return [out.nextafter(out + 1)]

        return call
"""


@pytest.fixture
def evaluate(make_engine, tmp_path, monkeypatch):
    monkeypatch.setattr("runparity._models.screening._LARGE_MODEL_BYTES", 0)
    (tmp_path / "marked.py").write_text(RUNNER)

    def cell(faulty, **options):
        def build():
            inputs = Rng(1).normal(60, 1, 32)
            inputs[faulty, 0, 0] = 7
            vectors = [Vector(str(number), x) for number, x in enumerate(inputs)]
            return Case(Rng(0).initialise(nn.Linear(32, 16)), vectors, task="classifier")

        spec = spec_of(f"{tmp_path}/marked.py:Marked")
        return make_engine().evaluate(job_of(build, **options), spec).cell

    return cell


def test_one_late_fault_among_screened_samples_is_found(evaluate):
    cell = evaluate([55])
    assert [v.name for v in cell.vectors if v.status != "pass"] == ["55"]
    assert cell.status == "mismatch"
    assert sum(vector.screened for vector in cell.vectors) > 30
    assert cell.agreement[0].samples == 60


def test_what_is_only_measured_is_no_pass(evaluate):
    cell = evaluate(list(range(60)))
    assert (cell.status, {v.status for v in cell.vectors}) == ("mismatch", {"mismatch", "skipped"})


def test_right_samples_after_wrong_ones_get_their_verdict(evaluate):
    cell = evaluate(list(range(10)))
    assert {vector.status for vector in cell.vectors[10:]} == {"pass"}


def test_layers_judges_every_sample(evaluate):
    assert not any(vector.screened for vector in evaluate([], layers=True).vectors)
