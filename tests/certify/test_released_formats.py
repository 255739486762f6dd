"""A profile and a signed bundle of format 2, as released: tanh, one float below 1 at 20."""

import json
from pathlib import Path

import pytest

from runparity import load_run
from runparity._runs.diff_sweep import sweep_changes

DATA = Path(__file__).parent / "data"
BUNDLE, PROFILE, KEY = (DATA / "format-2" / name for name in ("bundle", "profile", "signer.pub"))


@pytest.fixture(scope="module")
def certified_again(lab):
    runner, out = f"{DATA / 'short_runner.py'}:Short", lab.folder / "short"
    status, output = lab("certify", "--runner", runner, "--profile", PROFILE, "--out", out)
    assert status == 0, output
    return out


def test_the_released_bundle_verifies(lab):
    given = "--profile", PROFILE, "--key", KEY, "--require-conformant", "--json"
    status, output = lab("verify", BUNDLE, *given)
    found = json.loads(output)
    assert (status, found["verdict"], found["authentication"]) == (0, "conformant", "authenticated")


def test_the_released_bundle_opens_as_a_run():
    swept, saturated = load_run(BUNDLE).cells
    assert (swept.sweep.runtime.largest, saturated.vectors[0].max_ulps) == (0.5, 0.5)


def test_the_released_profile_certifies(lab, certified_again):
    assert [row["state"] for row in lab.certificate(certified_again)["rows"]] == ["pass", "pass"]


def test_the_same_answers_in_another_unit_are_no_drift(lab, certified_again):
    swept, saturated = load_run(certified_again).cells
    assert (swept.sweep.runtime.largest, saturated.vectors[0].max_ulps) == (1, 1)
    for runs in ((BUNDLE, certified_again), (certified_again, BUNDLE)):
        status, output = lab("diff", *runs)
        assert (status, "largest error" in output) == (0, False), output


@pytest.mark.parametrize(
    ("is_released", "largest", "is_told"), [(True, 1.05, False), (True, 2, True), (False, 2, True)]
)
def test_an_error_that_really_grew_is_still_told(certified_again, is_released, largest, is_told):
    old, new = (
        load_run(run).cells[0]
        for run in (BUNDLE if is_released else certified_again, certified_again)
    )
    new.sweep.runtime.largest = largest
    assert [is_worse for is_worse, _ in sweep_changes(old, new)] == ([True] if is_told else [])
