"""Judging a model's layers apart, and a sequence call by call."""

import copy
import math

import pytest
import torch
from torch import nn

from harness import ROOT, job_of, spec_of
from judge.test_open_choices import mixtures, top_three
from runparity import Case, Previous, Rng, Vector
from runparity._cases.suites import registered_suites
from runparity._jobs import job_for

FAULTY = f"{ROOT}/tests/engine/data/faulty_layer.py:FaultyLayer"
EAGER = "runparity.runners.pytorch:Eager"
XNNPACK = "runparity.runners.executorch:Xnnpack"


class Net(nn.Module):
    """Each layer has a width of its own, by which a runner knows it in any program."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 48)
        self.body = nn.Sequential(nn.Linear(48, 40), nn.ReLU(), nn.Linear(40, 56))
        self.head = nn.Linear(56, 24)

    def forward(self, x):
        return self.head(self.body(self.stem(x).relu()).relu())


NAMES = ["stem", "body.0", "body.2", "head"]
X = Rng(1).normal(16, 32)


def in_float():
    return Rng(0).initialise(Net()), X


def by_token():
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerAxis, quantize_

    model = Rng(0).initialise(Net())
    quantised = copy.deepcopy(model)
    settings = {"weight_dtype": torch.int8, "weight_granularity": PerAxis(0)}
    quantize_(quantised, Int8DynamicActivationIntxWeightConfig(**settings))
    return Case(quantised, [Vector("ordinary", X)], unquantised=model)


def by_pt2e(dynamic, x=X):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    model = Rng(0).initialise(Net()).eval()
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=dynamic)
    exported = torch.export.export(copy.deepcopy(model), (x,)).module()
    observed = prepare_pt2e(exported, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(x)
    return Case(convert_pt2e(observed), [Vector("ordinary", x)], unquantised=model)


def statuses(cell):
    return {layer.name: layer.status for layer in cell.layers}


def test_a_passing_float_model_is_taken_apart_only_on_request(make_engine):
    assert make_engine().evaluate(job_of(in_float), spec_of(EAGER)).cell.layers == []
    cell = make_engine().evaluate(job_of(in_float, layers=True), spec_of(EAGER)).cell
    assert (cell.status, statuses(cell)) == ("pass", dict.fromkeys(NAMES, "pass"))


def in_half():
    return Rng(0).initialise(Net()).half(), X.half()


def as_a_class():
    model = Rng(0).initialise(Net())
    return (lambda x: model(x).argmax(-1)), X


@pytest.mark.parametrize(("build", "gain"), [(in_half, 1.001), (as_a_class, 1.0001)])
def test_a_fault_that_the_outputs_hide_fails_by_default(make_engine, build, gain):
    cell = make_engine().evaluate(job_of(build), spec_of(FAULTY, width=40, gain=gain)).cell
    assert (cell.status, cell.marks) == ("mismatch", ["by-layers"])
    assert make_engine().evaluate(job_of(build), spec_of(EAGER)).cell.status == "pass"


def test_a_failure_of_the_whole_gets_a_place(make_engine):
    cell = make_engine().evaluate(job_of(in_float), spec_of(FAULTY, width=56, gain=1.5)).cell
    assert (cell.status, cell.marks) == ("mismatch", [])
    assert [name for name, status in statuses(cell).items() if status != "pass"] == ["body.2"]
    assert "it begins in layer body.2" in cell.notes[-1]


def test_a_layers_own_error_is_kept_apart_from_what_it_inherits(make_engine):
    cell = make_engine().evaluate(job_of(by_token), spec_of(FAULTY, width=56, gain=1.002)).cell
    worst, (before, faulty, after) = cell.worst_vector, cell.layers[1:]
    assert [layer.status for layer in cell.layers] == ["pass", "pass", "mismatch", "pass"]
    assert worst.accuracy.runtime_db > worst.accuracy.quantising_db
    assert faulty.own.runtime_db == pytest.approx(-20 * math.log10(0.002), abs=0.1)
    assert before.total.runtime_db > 100
    assert after.own.runtime_db > 100 > after.total.runtime_db


def test_a_fault_that_the_whole_hides_fails_by_layers(make_engine):
    class Normed(Net):
        def __init__(self):
            super().__init__()
            self.norm = nn.RMSNorm(24, eps=0.0)

        def forward(self, x):
            return self.norm(super().forward(x))

    def build():
        return Rng(0).initialise(Normed()), X

    spec = spec_of(FAULTY, width=24, gain=2)
    assert make_engine().evaluate(job_of(build), spec).cell.status == "pass"
    cell = make_engine().evaluate(job_of(build, layers=True), spec).cell
    assert (cell.status, cell.marks, cell.worst_vector.layer) == ("mismatch", ["by-layers"], "head")
    assert cell.worst_vector.snr_db == pytest.approx(0, abs=0.01)


def test_a_small_program_with_a_quantised_weight_keeps_its_mismatch(make_engine):
    def build():
        return by_token().module.head, Rng(1).normal(4, 56)

    cell = make_engine().evaluate(job_of(build), spec_of(FAULTY, width=24, gain=2)).cell
    assert cell.status == "mismatch"


def test_a_runtime_of_zeros_fails_a_deep_quantised_model(make_engine):
    cell = make_engine().evaluate(job_of(by_token), spec_of(FAULTY, width=24, gain=0)).cell
    assert (cell.status, cell.kind, cell.marks) == ("mismatch", "values", [])


@pytest.mark.executorch
def test_integer_kernels_pass_under_the_users_own_names(make_engine):
    cell = make_engine().evaluate(job_of(lambda: by_pt2e(False)), spec_of(XNNPACK)).cell
    assert (cell.status, statuses(cell)) == ("pass", dict.fromkeys(NAMES, "pass"))
    assert all(25 < layer.own.quantising_db < 60 for layer in cell.layers)
    assert all(layer.max_steps <= 1 for layer in cell.layers)


@pytest.mark.executorch
def test_xnnpack_quantises_by_row_where_pt2e_says_by_tensor(make_engine):
    uneven = X * torch.tensor([30.0] + [1.0] * 15)[:, None]
    cell = make_engine().evaluate(job_of(lambda: by_pt2e(True, uneven)), spec_of(XNNPACK)).cell
    assert cell.status == "mismatch"
    assert "is nearer the float model" in " ".join(cell.worst_vector.notes)
    assert "it begins in layer stem" in cell.notes[-1]


class Generator(nn.Module):
    """Tokens 1 and 2 always tie, up to rounding, and lead to different logits."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 16), nn.Linear(16, 8)
        Rng(2).initialise(self)
        with torch.no_grad():
            self.head.weight[2], self.head.bias[1:3] = self.head.weight[1], 20.0

    def forward(self, token):
        logits = self.head(self.embed(token))
        return logits, logits.argmax(-1)


def generation():
    return Case(Generator(), [Vector("text", calls=[torch.tensor([0]), *[Previous(1)] * 3])])


def test_a_near_tie_of_logits_is_no_failure_and_shows_as_drift(make_engine):
    cell = make_engine().evaluate(job_of(generation), spec_of(FAULTY, nudges=2)).cell
    (vector,) = cell.vectors
    assert (cell.status, vector.untested) == ("pass", [])
    assert (vector.drift.calls, vector.drift.parts_at) == (4, 0)
    assert vector.drift.snr_db[0] > 100 > vector.drift.snr_db[1]


def test_the_calls_after_a_near_tie_are_still_judged(make_engine):
    spec = spec_of(FAULTY, nudges=2, width=8, gain=1.001, from_call=3)
    cell = make_engine().evaluate(job_of(generation), spec).cell
    assert (cell.status, cell.worst_vector.step) == ("mismatch", 3)


BETWEEN = f"{ROOT}/tests/engine/data/between_layers.py"


def test_layers_do_not_vouch_for_a_whole_that_no_honest_run_comes_near(make_engine):
    job, engine = job_of(lambda: mixtures(top_three)), make_engine()
    cell = engine.evaluate(job, spec_of(f"{BETWEEN}:NormInPlace")).cell
    assert (cell.status, set(statuses(cell).values())) == ("mismatch", {"pass"})
    cell = engine.evaluate(job, spec_of(EAGER)).cell
    assert (cell.status, cell.marks) == ("pass", [])


class Masked(Net):
    def forward(self, x, seen):
        scores = self.body(self.stem(x))
        return self.head((scores + torch.where(seen, 0.0, -1e9)).softmax(-1))


def test_an_overflow_fails_a_model_only_where_it_spoils_an_ordinary_answer(make_engine):
    def evaluate(*vectors):
        job = job_of(lambda: Case(Rng(0).initialise(Masked()), vectors))
        return make_engine().evaluate(job, spec_of(f"{BETWEEN}:InHalf")).cell

    seen = torch.ones(16, 56, dtype=torch.bool).tril()
    cell = evaluate(Vector("causal", (X, seen)), Vector("huge", (X * 1e6, seen)))
    assert (cell.status, bool(cell.layers)) == ("pass", True)
    cell = evaluate(Vector("causal", (X, seen)), Vector("padded", (X, seen.tril(-1))))
    assert (cell.status, "the constant -1e+09 overflows" in cell.message) == ("mismatch", True)


def test_an_installed_suite_blames_no_runner_for_the_range_that_it_declares(make_engine):
    rows = registered_suites()["ops"].rows()
    row = next(row for row in rows if row.id == "ops/pow_minus_2-float32")
    cell = make_engine().evaluate(job_for(row), spec_of(f"{BETWEEN}:InHalf")).cell
    ordinary = next(vector for vector in cell.vectors if vector.name == "ordinary")
    assert (ordinary.status, "may overflow" in ordinary.notes[0]) == ("pass", True)
