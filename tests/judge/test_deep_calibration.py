"""The quick part of benchmarks/deep."""

import pytest
from deep import first_variants, second_variants
from deep.models import MODELS
from deep.score import trials

VARIANTS = [*first_variants.VARIANTS, *second_variants.VARIANTS]
BY_NAME = {model.name: model for model in MODELS}
# These are a last digit wrong, so whether they show depends on the CPU's roundings.
BORDERLINE = (first_variants.HalfAccumulator, second_variants.SampleVariance)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        pytest.param("resnet", "pt2e-static", marks=pytest.mark.executorch),
        ("resnet", "float16"),
        ("decoder", "8da4w"),
    ],
)
def test_no_false_alarm_no_miss_and_nothing_inconclusive(model, form):
    results = list(trials(BY_NAME[model], form, [v for v in VARIANTS if v not in BORDERLINE]))
    assert [trial.label for trial in results if not trial.is_right] == []
    assert sum(trial.layers.failed for trial in results) >= 8
