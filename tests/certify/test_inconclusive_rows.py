"""A row that a wrong answer would pass too has no verdict."""

import json

from certify.forging import edit
from runparity import load_run


def test_such_a_row_is_not_conformant_and_cannot_be_waived(lab, small, copy, tmp_path):
    # As an earlier release would have frozen it.
    profile, bundle = copy(small), tmp_path / "out"
    edit(profile / "profile.json", lambda m: m["rows"][0].update(rules={**m["rules"], "atol": 99}))
    (tmp_path / "w.toml").write_text("[[waivers]]\nrows = 'unary[sin]'\nreason = 'Fine.'")
    status, output = lab.certify(profile, bundle, "--waivers", tmp_path / "w.toml")
    assert status == 3, output
    assert "not conformant. 1 of 2 rows pass, 1 inconclusive" in output
    assert "(not needed)" in output
    for text in (output, (bundle / "certificate.html").read_text()):
        assert "a wrong answer would pass too" in text
    assert [cell.status for cell in load_run(bundle).cells] == ["inconclusive", "pass"]
    status, output = lab("verify", bundle, "--profile", profile, "--require-conformant", "--json")
    facts = json.loads(output)
    assert (status, facts["verified"], facts["rows"]["inconclusive"]) == (1, True, 1)


def test_such_a_row_is_not_frozen(lab, tmp_path):
    (tmp_path / "loose.toml").write_text("[[overrides]]\natol = 99.0\nreason = 'Ours.'")
    outline = lab.outline("vacuous", ["unary[sin]"], tmp_path, tolerances="loose.toml")
    status, output = lab("profile", "freeze", outline)
    assert (status, (tmp_path / "vacuous-v1").exists()) == (2, False)
    assert "it is inconclusive" in output


def test_such_an_edge_vector_is_named_and_leaves_its_row_a_pass(lab, tmp_path):
    profile = lab.freeze("lenient", ["halve"], tmp_path, allow_flushing=True)
    assert lab.certify(profile, tmp_path / "out")[0] == 0
    (row,) = lab.certificate(tmp_path / "out")["rows"]
    assert [vector["agrees"] for vector in row["vectors"]] == [True, False]
    assert "the vector 'tiny' proves nothing" in row["notes"][-1]
    assert lab("verify", tmp_path / "out", "--profile", profile, "--require-conformant")[0] == 0
