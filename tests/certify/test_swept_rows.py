"""A certificate's errors in ULPs follow from its raw outputs."""

import pytest
import safetensors.torch
import torch

from certify.forging import edit, reseal


@pytest.fixture(scope="module")
def profile(lab):
    return lab.freeze("swept", ["swept", "quantised"])


@pytest.fixture(scope="module")
def bundle(lab, profile):
    status, output = lab.certify(profile, lab.folder / "swept")
    assert status == 0, output
    return lab.folder / "swept"


def test_the_certificate_has_the_table_and_the_plots(lab, profile, bundle):
    assert sum(file.stat().st_size for file in profile.iterdir()) < 60_000
    assert lab("verify", bundle, "--profile", profile, "--require-pages")[0] == 0
    swept, quantised = (row["sweep"] for row in lab.certificate(bundle)["rows"])
    assert (swept["inputs"], swept["exhaustive"], quantised) == (2**16, True, None)
    page = (bundle / "certificate.html").read_text()
    assert "<td>all 65,536</td><td>0.50</td>" in page
    assert "The error in ULPs against the input, for swept-float16" in page


def test_a_flattering_figure_is_caught(lab, profile, bundle, copy):
    forged = copy(bundle)
    edit(
        forged / "certificate.json", lambda c: c["rows"][0]["sweep"]["runtime"].update(largest=0.1)
    )
    reseal(forged)
    status, output = lab("verify", forged, "--profile", profile)
    assert (status, "sweep.runtime.largest is 0.1" in output) == (1, True), output


def test_one_changed_digit_of_one_output_is_caught_though_it_passes(lab, profile, bundle, copy):
    forged = copy(bundle)
    for file in forged.glob("rows/001-*/*.safetensors"):
        outputs = safetensors.torch.load(file.read_bytes())
        outputs["ordinary/0/0"].view(torch.int16)[5000] += 1
        file.write_bytes(safetensors.torch.save(outputs))
    reseal(forged)
    status, output = lab("verify", forged, "--profile", profile)
    assert (status, "errors in ULPs that are not its outputs'" in output) == (1, True), output


def test_a_sweep_of_several_blocks_cannot_be_frozen(lab, tmp_path):
    status, output = lab("profile", "freeze", lab.outline("long", ["swept_in_blocks"], tmp_path))
    assert (status, "only sweeps of one block" in output) == (2, True)
