"""The quick part of benchmarks/deep."""

import pytest
import torch
from deep import first_variants, runner, second_variants, third_variants
from deep.float64 import Excess, Yardstick
from deep.models import MODELS, deployed
from deep.score import new_engine, trials
from deep.summary import summary
from deep.trial import Trial

BY_NAME = {model.name: model for model in MODELS}
# These are a last digit wrong, so whether they show depends on the CPU's roundings.
BORDERLINE = (
    first_variants.HalfAccumulator,
    second_variants.SampleVariance,
    third_variants.TanhGelu,
)
VARIANTS = [variant for variant in runner.VARIANTS.values() if variant not in BORDERLINE]


def with_two_vectors(model):
    def build():
        module, vectors = model.build()
        return module, vectors[:2]

    return model._replace(build=build)


@pytest.fixture(scope="module")
def engine():
    with new_engine() as engine:
        yield engine


@pytest.mark.parametrize(
    ("model", "form"),
    [
        pytest.param("resnet", "pt2e-static", marks=pytest.mark.executorch),
        ("resnet", "float16"),
        ("decoder", "8da4w"),
    ],
)
def test_no_false_alarm_no_miss_and_nothing_inconclusive(engine, model, form):
    results = list(trials(engine, with_two_vectors(BY_NAME[model]), form, VARIANTS))
    assert [trial.label for trial in results if trial.flaw] == []
    assert sum(trial.layers == "mismatch" for trial in results) >= 8


@pytest.mark.parametrize(("form", "is_visible"), [("float32", True), ("bfloat16", False)])
def test_a_fault_is_visible_only_above_the_rounding(form, is_visible):
    torch.manual_seed(0)
    case = deployed(BY_NAME["encoder"], form)
    vectors = [vector.calls for vector in case.vectors]
    yardstick = Yardstick(torch.export.export(case.module, vectors[0][0]), vectors, runner.HONEST)
    assert yardstick.excess(third_variants.TanhGelu, None).is_visible is is_visible
    assert yardstick.excess(third_variants.OtherSlope, None) is None


def test_the_table_is_rebuilt_from_the_lines():
    results = [
        Trial("alarm", "first", True, "pass", "mismatch"),
        Trial("open", "first", True, "inconclusive", "inconclusive"),
        Trial("same", "first", True),
        Trial("refused", "runtimes", True, "unsupported", "unsupported"),
        Trial("whole", "first", False, "mismatch", "mismatch"),
        Trial("layer", "first", False, "mismatch", "mismatch", is_by_layers=True),
        Trial("asked", "first", False, "pass", "mismatch", excess=Excess(1, 9)),
        Trial("missed", "first", False, "pass", "pass", excess=Excess(4, 1)),
        Trial("small", "first", False, "pass", "pass", excess=Excess(1, 2)),
    ]
    assert [Trial.from_line(trial.line()) for trial in results] == results
    assert "| total | 2 | 1 | 1 | 5 | 1 | 2 | 3 | 2 | 1 |" in summary(results)
