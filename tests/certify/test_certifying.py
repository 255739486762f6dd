import json

import pytest
import safetensors.torch

from runparity import load_run

FAILING = {"faults": {"sin": "wrong when tiny"}, "execution": "emulated"}
FAULTS = {
    "sin": "half precision",
    "cos": "unsupported",
    "relu": "unsteady",
    "neg": "unknown placement",
    "abs": "partial fallback",
    "exp": "cannot execute",
    "mul": "flushes",
}
LOOSE = '[[overrides]]\natol = 10.0\nreason = "Everything."\n'


@pytest.fixture(scope="module")
def zoo(lab):
    """Made under a configuration whose tolerances would accept anything."""
    unary = [f"unary[{op}]" for op in ("sin", "cos", "neg", "abs", "exp", "tanh")]
    profile, bundle = lab.freeze("zoo", [*unary, "zeros", "halve"]), lab.folder / "zoo"
    (lab.folder / "loose.toml").write_text(LOOSE)
    status, output = lab.certify(
        profile, bundle, settings={"tolerances": "loose.toml"}, faults=FAULTS
    )
    assert status == 1, output
    return profile, bundle


def outcomes(certificate):
    return {
        row["id"].partition("/")[2].removesuffix("-native"): [f["outcome"] for f in row["faults"]]
        for row in certificate["rows"]
    }


def waivers(folder, text):
    (folder / "waivers.toml").write_text(text)
    return "--waivers", folder / "waivers.toml"


def test_a_bundle_holds_three_fresh_runs_of_each_row_with_their_evidence(lab, small, honest):
    certificate = lab.certificate(honest)
    assert (certificate["verdict"], certificate["hardware_certificate"]) == ("conformant", True)
    assert certificate["system"]["environment"]["hardware"]["cpu"]
    records = sorted(honest.glob("rows/*fed_back*/run-?.json"))
    assert len(records) == 3
    for record in records:
        trial = json.loads(record.read_text())
        assert len(trial["artifacts"]["program.pt2"]) == 64
        assert "compiled afresh" in (honest / trial["cell"]["log"]).read_text()
        outputs = safetensors.torch.load_file(record.with_suffix(".safetensors"))
        assert sorted(outputs) == ["two_calls/0/0", "two_calls/1/0"]
    for file in small.iterdir():
        assert (honest / "profile" / file.name).read_bytes() == file.read_bytes()
    assert [cell.status for cell in load_run(honest).cells] == ["pass", "pass"]


def test_only_a_repeatable_right_answer_on_the_claimed_device_passes(lab, zoo):
    profile, bundle = zoo
    assert outcomes(lab.certificate(bundle)) == {
        "unary[sin]": ["mismatch", "mismatch"],
        "unary[cos]": ["unsupported"],
        "unary[tanh]": [],
        "unary[neg]": ["fallback"],
        "unary[abs]": ["fallback"],
        "unary[exp]": ["not executed"],
        "zeros": ["unrepeatable"],
        "halve": ["mismatch"],
    }
    assert lab("verify", bundle, "--profile", profile)[0] == 0


def test_a_profile_may_itself_allow_flushing(lab, tmp_path):
    profile = lab.freeze("lenient", ["halve"], tmp_path, allow_flushing=True)
    assert lab.certify(profile, tmp_path / "out", faults=FAULTS)[0] == 0


def test_what_never_executed_cannot_be_waived(lab, zoo, copy, tmp_path):
    profile, bundle = zoo[0], copy(zoo[1])
    everything = json.dumps(list(outcomes(lab.certificate(bundle))))
    given = waivers(tmp_path, f"[[waivers]]\nrows = {everything}\nreason = 'Later.'")
    status, output = lab.certify(profile, bundle, "--resume", *given, faults=FAULTS)
    assert status == 1
    assert "1 of 8 rows pass, 6 waived, 1 failed" in output


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ("", "conformant with waivers"),
        ("Vectors = 'tiny'\noutcomes = ['Mismatch']", "conformant with waivers"),
        ("vectors = ['ordinary']", "not conformant"),
        ("outcomes = 'fallback'", "not conformant"),
    ],
)
def test_a_waiver_excuses_only_what_it_names(lab, small, failing, copy, tmp_path, scope, verdict):
    bundle = copy(failing)
    text = f"\ufeff[[waivers]]\r\nrows = 'unary[sin]'\r\nreason = 'Erratum 12.'\r\n{scope}"
    status, output = lab.certify(small, bundle, "--resume", *waivers(tmp_path, text), **FAILING)
    assert (status, lab.certificate(bundle)["verdict"]) == (verdict == "not conformant", verdict)
    assert "Erratum 12." in output
    status, output = lab("verify", bundle, "--profile", small, "--require-conformant")
    assert status == (verdict == "not conformant")
    assert "Erratum 12." in output
    assert f"{verdict} (emulated: not a hardware certificate)" in output
    assert lab.certificate(bundle)["hardware_certificate"] is False


@pytest.mark.parametrize(
    ("vectors", "state"), [(["ordinary", "tiny"], "waived"), (["tiny"], "failed")]
)
def test_vectors_that_fail_alike_may_each_have_a_waiver(lab, zoo, copy, tmp_path, vectors, state):
    profile, bundle = zoo[0], copy(zoo[1])
    waiver = "[[waivers]]\nrows = 'unary[cos]'\nvectors = '{}'\nreason = 'Later.'\n"
    given = waivers(tmp_path, "".join(map(waiver.format, vectors)))
    assert "not needed" not in lab.certify(profile, bundle, "--resume", *given, faults=FAULTS)[1]
    assert [r["state"] for r in lab.certificate(bundle)["rows"] if "[cos]" in r["id"]] == [state]
    assert lab("verify", bundle, "--profile", profile)[0] == 0


def test_waivers_alone_certify_nothing(lab, tmp_path):
    profile = lab.freeze("single", ["unary[cos]"], tmp_path)
    given = waivers(tmp_path, "[[waivers]]\nrows = 'unary[cos]'\nreason = 'None yet.'")
    status, output = lab.certify(profile, tmp_path / "out", *given, faults=FAULTS)
    assert status == 1
    assert "not conformant. 0 of 1 row pass, 1 waived" in output


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("rows = 'fed_back'", "a waiver needs a reason"),
        ("rows = 'fed_back'\nreason = ' '", "a waiver needs a reason"),
        ("rows = 'fedback'\nreason = 'r'", "Did you mean 'fed_back'?"),
        ("row = 'fed_back'\nreason = 'r'", "Did you mean 'rows'?"),
        ("rows = '*'\nreason = 'r'", "unknown row '*'"),
        ("rows = 'fed_back'\nreason = 'r'\nvectors = 'tiny'", "unknown vector 'tiny'"),
        ("rows = 'fed_back'\nreason = 'r'\noutcomes = 'missing'", "outcomes"),
    ],
)
def test_a_bad_waiver_is_refused_before_anything_runs(lab, small, tmp_path, text, complaint):
    given = waivers(tmp_path, f"[[waivers]]\n{text}")
    status, output = lab.certify(small, tmp_path / "out", *given)
    assert (status, (tmp_path / "out").exists()) == (2, False)
    assert complaint in output


def test_a_lost_device_gives_no_verdict_and_is_resumed(lab, small, tmp_path):
    unplugged, bundle = tmp_path / "unplugged", tmp_path / "out"
    faults = {"sub": f"lost while {unplugged}"}
    unplugged.touch()
    status, output = lab.certify(small, bundle, faults=faults)
    assert status == 3
    assert "the cable is out" in output
    assert not list(bundle.glob("certificate.*"))
    status, output = lab("verify", bundle, "--profile", small)
    assert status == 1
    assert "unfinished" in output

    kept = {file: file.stat().st_ino for file in bundle.glob("rows/*/*")}
    unplugged.unlink()
    assert lab.certify(small, bundle, "--resume", faults=faults)[0] == 0
    assert len(kept) == 9
    assert kept == {file: file.stat().st_ino for file in kept}
    assert lab("verify", bundle, "--profile", small, "--require-conformant")[0] == 0


def test_resuming_takes_neither_another_system_nor_changed_evidence(lab, small, failing, copy):
    bundle = copy(failing)
    status, output = lab.certify(small, bundle, "--resume", faults=FAILING["faults"])
    assert status == 2
    assert "one profile and system" in output
    assert lab("verify", bundle, "--profile", small)[0] == 0
    next(bundle.glob("rows/*sin*/run-1.json")).unlink()
    status, output = lab.certify(small, bundle, "--resume", **FAILING)
    assert status == 2
    assert "run-1.json is missing" in output


def test_a_folder_is_replaced_only_if_it_is_a_bundle_and_only_when_asked(lab, small, honest, copy):
    bundle = copy(honest)
    assert "--resume" in lab.certify(small, bundle)[1]
    (bundle / "notes.txt").write_text("mine")
    status, output = lab.certify(small, bundle, "--overwrite")
    assert status == 2
    assert "holds notes.txt" in output
    (bundle / "notes.txt").unlink()
    assert lab.certify(small, bundle, "--overwrite")[0] == 0
    assert "nobody has signed it" in lab("verify", bundle, "--profile", small)[1]
