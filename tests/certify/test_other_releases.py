"""Bundles that one release issued and another verifies, and forgers who only say so."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reportlab
from runparity.reports import certificate as pages

import runparity
from certify.forging import claim_conformance, edit, flip, reseal, say_pass
from runparity._certify.evidence import CERTIFICATE, REPORTS, RESULTS, SYSTEM

RELEASED = Path(__file__).parent / "data/format-1"
JUDGE = "runparity/_judge/compare.py"
CHANGED_JUDGE = """
_judge = judge

def judge(*arguments):
    result = _judge(*arguments)
    {}
    return result
"""


class Release:
    """A copy of the installed sources, to be changed and then run."""

    def __init__(self, folder):
        self.folder = folder
        for source, name in [
            (Path(runparity.__file__).parent, "runparity"),
            (Path(pages.__file__).parents[1], "runparity/reports"),
        ]:
            shutil.copytree(source, folder / name, dirs_exist_ok=True)

    def replace(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def change_judge(self, statement):
        with open(self.folder / JUDGE, "a") as file:
            file.write(CHANGED_JUDGE.format(statement))

    def verify(self, bundle, profile, *more):
        command = [sys.executable, "-m", "runparity", "verify", bundle, "--profile", profile, *more]
        environment = {**os.environ, "PYTHONPATH": str(self.folder)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert not done.stderr
        return done.returncode, done.stdout


@pytest.fixture
def later(tmp_path):
    return Release(tmp_path / "later")


@pytest.fixture
def facts(lab, small):
    def verified(bundle, *more):
        status, output = lab("verify", bundle, "--profile", small, "--json", *more)
        return status, json.loads(output)

    return verified


def name_another(bundle, *parts):
    others = {"judge": "another", "pages": dict.fromkeys(REPORTS, "another")}
    edit(bundle / CERTIFICATE, lambda c: c["issuer"].update({p: others[p] for p in parts}))


def test_this_releases_bundle_is_checked_whole(honest, facts):
    status, found = facts(honest, "--require-pages")
    assert (status, found["unchecked_pages"], found["unchecked_details"]) == (0, [], [])


def test_a_changed_template_leaves_its_page_unchecked_and_draws_another(
    later, honest, small, tmp_path
):
    later.replace("runparity/reports/templates/certificate.html", "<footer>", "<footer>Redrawn ")
    status, output = later.verify(honest, small, "--pages", tmp_path / "own")
    assert status == 0, output
    assert "Verified: " in output
    assert "NOT CHECKED: certificate.html. " in output
    assert "Redrawn faulty on small@1: conformant" in (tmp_path / "own" / REPORTS[0]).read_text()
    assert (tmp_path / "own" / REPORTS[1]).read_bytes() == (honest / REPORTS[1]).read_bytes()


def test_a_changed_pdf_library_leaves_the_other_page_checked(later, honest, failing, small, copy):
    shutil.copytree(Path(reportlab.__file__).parent, later.folder / "reportlab")
    later.replace("reportlab/pdfbase/pdfdoc.py", "%%EOF", "%%EOF ")
    status, output = later.verify(failing, small, "--json")
    assert (status, json.loads(output)["unchecked_pages"]) == (0, ["certificate.pdf"])
    shutil.copy(honest / "certificate.html", bundle := copy(failing))
    reseal(bundle, redraw=False)
    status, output = later.verify(bundle, small)
    assert status == 1
    assert "certificate.html is not the report" in output


def test_the_released_bundle_outlives_new_pages_figures_wording_and_fields(later):
    later.change_judge("result.max_ulps += 1")
    later.replace("runparity/_certify/faults.py", "wrong, such as", "are off, for example")
    later.replace(
        "runparity/_certify/certificate.py",
        "    agrees: bool\n",
        "    agrees: bool\n    grade: int = 1\n",
    )
    later.replace("runparity/reports/certificate/_content.py", "How to read this", "Read me")
    given = "--key", RELEASED / "signer.pub", "--require-conformant", "--json"
    status, output = later.verify(RELEASED / "bundle", RELEASED / "profile", *given)
    found = json.loads(output)
    assert (status, found["verdict"]) == (0, "conformant with waivers")
    assert found["authentication"] == "authenticated"
    assert found["unchecked_pages"] == [*REPORTS]
    assert found["unchecked_details"] == [CERTIFICATE, RESULTS, "rows/"]
    assert "are off, for example" in found["faults"][0]["detail"]


@pytest.mark.parametrize(
    ("issued", "change", "finding"),
    [
        ("honest", "result.status = 'mismatch'", "finds mismatch on ordinary"),
        ("honest", "result.status, result.untested = 'inconclusive', [(0, 0)]", "finds inconcl"),
        ("failing", "result.status = 'pass'", "finds no fault"),
    ],
    ids=["stricter", "less sure", "milder"],
)
def test_another_verdict_is_neither_tampering_nor_a_pass(
    later, small, tmp_path, request, issued, change, finding
):
    later.change_judge(change)
    status, output = later.verify(request.getfixturevalue(issued), small, "--pages", tmp_path / "p")
    assert status == 1
    assert output.startswith("NOT CONFIRMED. The bundle is intact"), output
    assert finding in output
    assert "rows pass" not in output
    assert not (tmp_path / "p").exists()


def test_an_edge_vector_that_no_longer_proves_anything_leaves_the_verdict(later, honest, small):
    later.change_judge(
        "if result.name == 'tiny': result.status, result.untested = 'inconclusive', [(0, 0)]"
    )
    status, output = later.verify(honest, small, "--require-conformant")
    assert status == 0, output
    assert "2 of 2 rows pass" in output


def test_fields_of_a_later_release_are_left_unchecked(failing, copy, facts):
    bundle = copy(failing)
    for file in (bundle / CERTIFICATE, bundle / RESULTS, *bundle.glob("rows/*/*.json")):
        edit(file, lambda content: content.update(seal="Gold"))
    name_another(bundle, "judge")
    reseal(bundle)
    status, found = facts(bundle)
    assert (status, found["verdict"], "seal" in found) == (0, "not conformant", False)
    assert found["unchecked_details"] == [CERTIFICATE, RESULTS, "rows/"]


def test_naming_other_drawing_code_gets_no_page_vouched_for(honest, failing, copy, facts):
    bundle = copy(failing)
    shutil.copy(honest / "certificate.pdf", bundle)
    name_another(bundle, "pages")
    reseal(bundle, redraw=False)
    status, found = facts(bundle)
    assert (status, found["verdict"]) == (0, "not conformant")
    assert found["unchecked_pages"] == ["certificate.pdf"]
    assert facts(bundle, "--require-pages")[0] == 1


def test_naming_another_judge_gets_no_forged_detail_vouched_for(failing, copy, facts, tmp_path):
    bundle = copy(failing)
    edit(bundle / CERTIFICATE, lambda c: c["rows"][0]["faults"][0].update(detail="Harmless"))
    name_another(bundle, "judge")
    reseal(bundle)
    status, found = facts(bundle, "--pages", tmp_path / "own")
    assert (status, found["unchecked_pages"]) == (0, [*REPORTS])
    assert found["unchecked_details"] == [CERTIFICATE]
    assert "Harmless" in (bundle / REPORTS[0]).read_text()
    assert "Harmless" not in (tmp_path / "own" / REPORTS[0]).read_text() + json.dumps(found)


def test_naming_another_judge_gets_no_forged_pass_verified(honest, keys, copy, facts):
    for file in (bundle := copy(honest)).glob("rows/*sin*/*.safetensors"):
        flip(file, -1)
    name_another(bundle, "judge", "pages")
    reseal(bundle, keys[0])
    status, found = facts(bundle)
    assert (status, found["verified"], found["verdict"]) == (1, False, None)
    assert "this judge finds mismatch on tiny" in found["disputes"][0]


FORGERIES = {
    "verdict": claim_conformance,
    "label": lambda b: edit(b / CERTIFICATE, lambda c: c.update(execution="native")),
    "row": lambda b: edit(b / CERTIFICATE, lambda c: c["rows"].pop(0)),
    "fault": lambda b: edit(b / CERTIFICATE, lambda c: c["rows"][0].update(faults=[])),
    "system": lambda b: edit(b / SYSTEM, lambda s: s["host"].update(cpu="Another")),
    "results": lambda b: edit(b / RESULTS, lambda r: say_pass({"cell": r["cells"][0]})),
    "run": lambda b: next(b.glob("rows/*sin*/run-1.json")).unlink(),
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_what_no_release_could_have_written_is_still_tampering(failing, copy, facts, forge):
    forge(bundle := copy(failing))
    name_another(bundle, "judge", "pages")
    reseal(bundle)
    status, found = facts(bundle)
    assert (status, found["verified"], found["disputes"]) == (1, False, [])
    assert found["problems"]
