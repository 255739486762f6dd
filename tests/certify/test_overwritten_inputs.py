"""The outputs are right, but the runtime zeroes its last input."""

import pytest
import safetensors.torch

from certify.forging import claim_conformance, edit, reseal, say_pass


@pytest.fixture(scope="module")
def overwriting(lab, small):
    status, output = lab.certify(small, lab.folder / "overwriting", faults={"sub": "overwrites"})
    assert status == 1, output
    return lab.folder / "overwriting"


def test_the_row_fails_and_the_evidence_shows_it(lab, small, overwriting):
    status, output = lab("verify", overwriting, "--profile", small)
    assert status == 0, output
    assert "call 0: input 1 was overwritten" in output
    assert "not conformant. 1 of 2 rows pass, 1 failed" in output
    assert "NOT CHECKED" not in output
    stored = safetensors.torch.load_file(next(overwriting.glob("rows/*fed*/*.safetensors")))
    assert not any(stored[f"two_calls/{call}/input-1"].any() for call in (0, 1))


@pytest.mark.parametrize(
    ("overwritten", "complaint"),
    [
        ([[0, 1], [1, 1]], "says pass, and its outputs are a mismatch: call 0: input 1 was"),
        ([], "holds outputs that"),
        ([[0, 7]], "lacks the input"),
    ],
)
def test_a_record_that_denies_it(lab, small, overwriting, copy, overwritten, complaint):
    for record in (bundle := copy(overwriting)).glob("rows/*fed_back*/*.json"):
        edit(record, lambda t: (say_pass(t), t["overwritten"].update(two_calls=overwritten)))
    claim_conformance(bundle)
    reseal(bundle)
    status, output = lab("verify", bundle, "--profile", small)
    assert (status, output.startswith("NOT VERIFIED")) == (1, True)
    assert complaint in output


def test_inputs_that_pytorch_changes_too_are_no_fault(lab, tmp_path):
    profile = lab.freeze("statistics", ["running_statistics"], tmp_path)
    status, output = lab.certify(profile, tmp_path / "out")
    assert status == 0, output
    assert lab("verify", tmp_path / "out", "--profile", profile, "--require-conformant")[0] == 0
