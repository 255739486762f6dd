"""Many samples of a model: each gets the same test, and little is done twice."""

import pytest
import torch
from torch import nn

from harness import job_of, spec_of
from judge.verdicts import reference, verdict
from runparity import Case, Rng, Vector
from runparity._judge.references import Referee
from runparity._models.layer_runs import _at_its_scale

RUNNER = """
import torch
from runparity.runners.pytorch import Eager

class Marked(Eager):
    # Wrong on a sample that begins with 7. It notes each load in a file.
    name = "marked"

    def __init__(self, log, gain=1.0, is_hidden=False):
        super().__init__()
        self.log, self.gain, self.is_hidden = log, gain, is_hidden

    def load(self, folder):
        with open(self.log, "a") as file:
            file.write("load\\n")
        instance = super().load(folder)

        def call(*inputs):
            outputs = list(instance(*inputs))
            # Only the program of the layers has several.
            if (len(outputs) > 1) == self.is_hidden and inputs[0][0, 0] == 7:
                outputs[0][0] *= self.gain
            return outputs

        return call
"""


def mlp():
    return Rng(0).initialise(nn.Sequential(*(nn.Linear(32, 32) for _ in range(3))))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp()
        self.register_buffer("calls", Rng(0).normal(1))

    def forward(self, x):
        return self.body(x) + self.calls.add_(1)


@pytest.fixture
def evaluate(make_engine, tmp_path):
    (tmp_path / "marked.py").write_text(RUNNER)

    def cell(faulty=(), model=mlp, half=False, count=40, cache_size=0, **options):
        def build():
            inputs = Rng(1).normal(count, 4, 32)
            inputs[list(faulty), 0, 0] = 7
            module, inputs = (model().half(), inputs.half()) if half else (model(), inputs)
            return Case(module, [Vector(str(n), x) for n, x in enumerate(inputs)], task="any")

        spec = spec_of(f"{tmp_path}/marked.py:Marked", log=str(tmp_path / "log"), **options)
        return make_engine().evaluate(job_of(build, cache_size=cache_size), spec).cell

    return cell


def failed(cell):
    return [int(vector.name) for vector in cell.vectors if vector.status != "pass"]


def test_a_fault_fails_its_own_sample_wherever_that_is(evaluate):
    assert failed(evaluate([3, 38], gain=1.001)) == [3, 38]


def test_the_layers_see_every_sample(evaluate, monkeypatch):
    monkeypatch.setattr("runparity._models.layer_runs._BATCH_ELEMENTS", 2**13)
    cell = evaluate([35], half=True, gain=1.1, is_hidden=True)
    assert (failed(cell), cell.marks, cell.layers_vector) == ([35], ["by-layers"], "35")


@pytest.mark.parametrize(("model", "loads"), [(mlp, 1), (Counting, 5)])
def test_samples_share_an_instance_unless_the_model_has_state(evaluate, tmp_path, model, loads):
    assert evaluate(model=model, count=5).status == "pass"
    assert (tmp_path / "log").read_text().count("load") == loads


def test_pytorchs_side_is_kept_for_the_same_weights_and_samples(evaluate, monkeypatch):
    def other_weights():
        return Rng(1).initialise(mlp())

    asked, expect = [], Referee.expect
    monkeypatch.setattr(Referee, "expect", lambda *given: asked.append(1) or expect(*given))
    counts = []
    for options in ({}, {}, {"faulty": [2]}, {"model": other_weights}):
        asked.clear()
        assert evaluate(count=5, cache_size=2**30, **options).status == "pass"
        counts.append(len(asked))
    assert counts == [5, 0, 1, 5]


@pytest.mark.parametrize(("error", "status"), [(0.2, "pass"), (0.35, "mismatch")])
def test_a_layers_tiny_element_may_err_by_a_share_of_its_typical_rounding(error, status):
    ((expected,),) = reference(torch.exp, torch.linspace(-20, 0, 64))
    answer = expected.eager.clone()
    answer[0] += 6 * error * expected.noise.mean()
    assert verdict([[expected]], answer).status == "mismatch"
    assert verdict([[_at_its_scale(expected)]], answer).status == status
