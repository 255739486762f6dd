"""Which modules of a half-precision model must stay in float32."""

import copy

import torch
from torch import nn

from harness import job_of, spec_of
from runparity import Case, Rng, Vector

EAGER = "runparity.runners.pytorch:Eager"
PORTABLE = "runparity.runners.executorch:Portable"
X = Rng(1).normal(4, 512)


class SpeltNorm(nn.Module):
    def forward(self, x):
        return x * (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt()


def network(norm, gain=1.0):
    body = nn.Sequential(nn.Linear(512, 512), norm, nn.ReLU())
    model = Rng(0).initialise(nn.Sequential(body, nn.Linear(512, 16), SpeltNorm())).eval()
    body[0].weight.data *= gain
    return model


def cell_of(make_engine, model, runner):
    def build():
        half = copy.deepcopy(model).half()
        return Case(half, [Vector("ordinary", X.half())], task="any")

    return make_engine().evaluate(job_of(build, advises=True), spec_of(runner)).cell


def test_a_model_that_overflows_in_pytorch_is_mended_by_the_printed_lines(make_engine):
    original = network(SpeltNorm(), gain=1000.0)
    promotion = cell_of(make_engine, original, EAGER).promotion
    assert [(m.name, m.cause, m.overflows) for m in promotion.modules] == [("0.1", "model", True)]
    assert promotion.is_confirmed

    model = copy.deepcopy(original).half()
    assert not torch.allclose(model(X.half()).float(), original(X), atol=0.05)
    exec(promotion.code, {"model": model, "original": original})
    assert torch.allclose(model(X.half()).float(), original(X), atol=0.05)
    mended = job_of(lambda: Case(model, [Vector("ordinary", X.half())], task="any"), advises=True)
    assert make_engine().evaluate(mended, spec_of(EAGER)).cell.promotion is None


def test_a_runtimes_half_precision_sum_is_placed_and_mended(make_engine):
    cell = cell_of(make_engine, network(nn.LayerNorm(512)), PORTABLE)
    assert cell.status == "mismatch"
    kept = {module.name: module.cause for module in cell.promotion.modules}
    assert (kept["0.1"], "0.2" in kept) == ("runtime", False)
    assert cell.promotion.is_confirmed


def test_a_healthy_model_gets_no_advice(make_engine):
    cell = cell_of(make_engine, network(nn.LayerNorm(512)), EAGER)
    assert (cell.status, cell.promotion) == ("pass", None)
