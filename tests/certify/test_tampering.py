"""A forger recomputes every digest, draws the reports again, and signs with a key of their own."""

import json
import os
import shutil

import pytest
import safetensors.torch

from certify.forging import claim_conformance, edit, flip, reseal, say_pass
from runparity._certify import evidence
from runparity._certify.conclusions import conclude, judge_evidence
from runparity._certify.documents import as_bytes, sha256
from runparity._certify.folder import read_bundle
from runparity._certify.profile import load_profile
from runparity._certify.signing import PrivateKey


@pytest.fixture
def refused(lab, small):
    def check(bundle, complaint, *more):
        status, output = lab("verify", bundle, "--profile", small, *more)
        assert status == 1, output
        assert output.startswith("NOT VERIFIED"), output
        assert complaint in output, output

    return check


def test_sealing_again_does_no_harm_by_itself(lab, small, honest, keys, copy):
    reseal(bundle := copy(honest), keys[0])
    assert lab("verify", bundle, "--profile", small, "--key", keys[1])[0] == 0


def test_a_changed_byte_in_any_file(honest, copy, refused):
    bundle = copy(honest)
    for file in [path for path in bundle.rglob("*") if path.is_file()]:
        for position in (file.stat().st_size // 2, -1):
            flip(file, position)
            refused(bundle, "")
            flip(file, position)


def test_a_changed_byte_of_an_output(honest, keys, copy, refused):
    bundle = copy(honest)
    flip(next(bundle.glob("rows/*sin*/run-2.safetensors")), -1)
    reseal(bundle, keys[0])
    refused(bundle, "says pass, and its outputs are a mismatch", "--key", keys[1])


def test_a_changed_last_bit_of_an_output(honest, keys, copy, refused):
    bundle = copy(honest)
    for file in bundle.glob("rows/*sin*/*.safetensors"):
        flip(file, -4)
    reseal(bundle, keys[0])
    refused(bundle, "vector 'tiny'")


def test_a_dropped_cell(failing, copy, refused):
    bundle = copy(failing)
    shutil.rmtree(next(bundle.glob("rows/*sin*")))
    claim_conformance(bundle)
    edit(bundle / evidence.CERTIFICATE, lambda certificate: certificate["rows"].pop(0))
    reseal(bundle)
    refused(bundle, "unary[sin]-native is missing: 0 of 3 runs")


def test_a_dropped_run_is_no_pass_even_if_admitted(small, honest, copy, refused):
    bundle = copy(honest)
    for file in (*bundle.glob("rows/*sin*/run-3.*"), bundle / evidence.ENVELOPE):
        file.unlink()
    judged = judge_evidence(load_profile(small), read_bundle(bundle))
    certificate, _ = conclude(judged, [], "today", None)
    assert certificate.verdict == "not conformant"
    (bundle / evidence.CERTIFICATE).write_bytes(as_bytes(certificate))
    reseal(bundle)
    refused(bundle, "is missing: 2 of 3 runs")


def test_a_dropped_vector(failing, copy, refused):
    bundle = copy(failing)
    for record in bundle.glob("rows/*sin*/*.json"):
        edit(record, lambda trial: (trial["cell"]["vectors"].pop(), say_pass(trial)))
    claim_conformance(bundle)
    reseal(bundle)
    refused(bundle, "does not have the vectors that the profile gives")


def test_a_dropped_call(honest, keys, copy, refused):
    bundle = copy(honest)
    for record in bundle.glob("rows/*fed_back*/*.json"):
        edit(record, lambda trial: trial["outputs"]["two_calls"].pop())
    reseal(bundle, keys[0])
    refused(bundle, "lacks the outputs of a call")


def test_an_output_that_the_record_leaves_out(honest, keys, copy, refused):
    bundle = copy(honest)
    for file in bundle.glob("rows/*sin*/*.safetensors"):
        tensors = safetensors.torch.load(file.read_bytes())
        safetensors.torch.save_file({**tensors, "tiny/0/1": tensors["tiny/0/0"] + 1}, file)
    reseal(bundle, keys[0])
    refused(bundle, "holds outputs that")


def test_a_dropped_log(honest, keys, copy, refused):
    next((bundle := copy(honest)).glob("rows/*/run-2.log")).unlink()
    reseal(bundle, keys[0])
    refused(bundle, "disagree on its log")


def test_a_cell_copied_from_another_row(failing, copy, refused):
    bundle = copy(failing)
    wrong, right = sorted((bundle / "rows").iterdir())
    shutil.copytree(right, wrong, dirs_exist_ok=True)
    reseal(bundle)
    refused(bundle, "is the record of certified_cases/fed_back")


def test_a_loosened_tolerance(failing, copy, refused):
    bundle = copy(failing)
    edit(bundle / "profile/profile.json", lambda manifest: manifest["rules"].update(atol=1.0))
    claim_conformance(bundle)
    reseal(bundle)
    refused(bundle, "profile/profile.json differs from your copy")


def test_a_whole_certification_under_a_looser_profile_of_the_same_name(
    lab, small, tmp_path, refused
):
    (tmp_path / "loose.toml").write_text("[[overrides]]\natol = 0.05\nreason = 'Ours.'")
    loose = lab.freeze("small", ["unary[sin]", "fed_back"], tmp_path, tolerances="loose.toml")
    bundle = tmp_path / "out"
    assert lab.certify(loose, bundle, faults={"sin": "wrong when tiny"})[0] == 0
    refused(bundle, "differs from your copy")

    shutil.copytree(small, bundle / "profile", dirs_exist_ok=True)
    for file in (bundle / evidence.SYSTEM, bundle / evidence.CERTIFICATE):
        file.write_text(file.read_text().replace(*(load_profile(p).digest for p in (loose, small))))
    for record in bundle.glob("rows/*/*.json"):
        edit(record, lambda trial: trial["cell"].update(overrides=[]))
    reseal(bundle)
    refused(bundle, "and its outputs are a mismatch")


def test_a_swapped_reference(failing, copy, refused):
    bundle = copy(failing)
    file = bundle / "profile/references.safetensors"
    references = safetensors.torch.load(file.read_bytes())
    wrong = safetensors.torch.load_file(next(bundle.glob("rows/*sin*/*.safetensors")))["tiny/0/0"]

    def swap(manifest):
        names = manifest["rows"][0]["vectors"][1]["references"][0][0]["tensors"]
        references.update({names["eager"]: wrong, names["exact"]: wrong.double()})
        safetensors.torch.save_file(references, file)
        manifest["digests"][file.name] = sha256(file.read_bytes())

    edit(bundle / "profile/profile.json", swap)
    claim_conformance(bundle)
    reseal(bundle)
    refused(bundle, "profile/references.safetensors differs from your copy")


def test_an_edited_verdict(failing, copy, refused):
    bundle = copy(failing)
    claim_conformance(bundle)
    reseal(bundle)
    refused(bundle, "verdict is 'conformant', and the evidence gives 'not conformant'")
    for record in bundle.glob("rows/*sin*/*.json"):
        edit(record, say_pass)
    reseal(bundle)
    refused(bundle, "says pass, and its outputs are a mismatch")


@pytest.mark.parametrize(
    "claim",
    [
        {"execution": "native"},
        {"hardware_certificate": True},
        {"headline": "conformant"},
        {"runner": "another"},
        {"repeats": 30},
    ],
    ids=lambda claim: next(iter(claim)),
)
def test_an_edited_label(failing, copy, refused, claim):
    bundle = copy(failing)
    edit(bundle / evidence.CERTIFICATE, lambda certificate: certificate.update(claim))
    reseal(bundle)
    refused(bundle, f"certificate.json: {next(iter(claim))} is")


def test_an_emulated_run_relabelled_in_the_system_description(failing, copy, refused):
    bundle = copy(failing)
    for file in (bundle / evidence.SYSTEM, bundle / evidence.CERTIFICATE):
        file.write_text(file.read_text().replace('"emulated"', '"native"'))
    reseal(bundle)
    refused(bundle, "execution is 'native', and the evidence gives 'emulated'")


def test_an_emulator_that_is_called_native(honest, keys, copy, refused):
    bundle = copy(honest)
    edit(bundle / evidence.SYSTEM, lambda s: s["environment"]["hardware"].update(emulator="qemu"))
    reseal(bundle, keys[0])
    refused(bundle, "execution is 'native', and the evidence gives 'emulated'")


def test_a_system_description_nested_past_reason(failing, copy, refused):
    bundle = copy(failing)
    edit(bundle / evidence.SYSTEM, lambda s: s["host"].update(a=json.loads("[" * 400 + "]" * 400)))
    reseal(bundle)
    refused(bundle, "")


def test_a_second_verdict_for_readers_that_take_the_first(failing, copy, refused):
    file = (bundle := copy(failing)) / evidence.CERTIFICATE
    file.write_text(file.read_text().replace("{", '{"verdict": "conformant",', 1))
    reseal(bundle)
    refused(bundle, "the key 'verdict' is there twice")


@pytest.mark.parametrize("name", [*evidence.REPORTS, evidence.RESULTS])
def test_a_report_that_tells_another_story(honest, failing, copy, refused, name):
    bundle = copy(failing)
    shutil.copy(honest / name, bundle / name)
    reseal(bundle, redraw=False)
    refused(bundle, name)


def test_an_edited_verdict_in_the_statement(failing, copy, refused):
    file = (bundle := copy(failing)) / evidence.STATEMENT
    file.write_text(file.read_text().replace("not conformant", "conformant"))
    refused(bundle, "statement.json does not state what the evidence gives")


def test_a_mismatch_passed_off_as_a_vector_that_proves_nothing(failing, copy, refused):
    def change(trial):
        say_pass(trial)
        trial["cell"]["vectors"][1].update(status="inconclusive")

    for record in (bundle := copy(failing)).glob("rows/*sin*/*.json"):
        edit(record, change)
    claim_conformance(bundle)
    reseal(bundle)
    refused(bundle, "says inconclusive, and its outputs are a mismatch")


@pytest.mark.parametrize("pattern", ["certificate.json", "system.json", "rows/*sin*/run-1.json"])
def test_an_added_field(failing, copy, refused, pattern):
    edit(next((bundle := copy(failing)).glob(pattern)), lambda content: content.update(seal="Gold"))
    reseal(bundle)
    refused(bundle, "seal")


def test_an_added_file(failing, copy, refused):
    bundle = copy(failing)
    (bundle / "certificate-final.pdf").write_text("Conformant")
    refused(bundle, "has been added")
    reseal(bundle)
    refused(bundle, "certificate-final.pdf is no part of a bundle")


def test_a_signature_that_is_stale_foreign_or_stripped(lab, honest, keys, copy, refused):
    bundle, trusted = copy(honest), ("--key", keys[1])
    next(bundle.glob("rows/*/*.log")).write_text("Nothing happened.")
    reseal(bundle)
    refused(bundle, "the signature is for another statement", *trusted)

    forger, _ = lab.key("forger", "-algorithm", "ed25519")
    reseal(bundle, forger)
    refused(bundle, "is not valid", *trusted)
    signer = PrivateKey(forger).signer.model_dump()
    edit(bundle / evidence.CERTIFICATE, lambda certificate: certificate.update(signer=signer))
    reseal(bundle, forger)
    refused(bundle, "and yours is", *trusted)

    (bundle / evidence.ENVELOPE).unlink()
    refused(bundle, "disagree on whether the bundle is signed")
    edit(bundle / evidence.CERTIFICATE, lambda certificate: certificate.update(signer=None))
    reseal(bundle)
    refused(bundle, "it is not signed", *trusted)


def test_no_path_leads_out_of_the_bundle(lab, small, failing, copy, tmp_path, refused):
    bundle = copy(failing)
    outside = shutil.move(bundle / "rows", tmp_path / "outside")
    (bundle / "rows").symlink_to(outside)
    refused(bundle, "rows is a link")
    (bundle / "rows").unlink()
    shutil.move(outside, bundle / "rows")

    # Reading it would never end.
    os.mkfifo(tmp_path / "pipe")
    for name in ("../pipe", str(tmp_path / "pipe")):
        subject = {"name": name, "digest": {"sha256": "0"}}
        edit(
            bundle / evidence.STATEMENT, lambda statement, s=subject: statement["subject"].append(s)
        )
        refused(bundle, f"{name} is missing")
    shutil.move(tmp_path / "pipe", bundle / "pipe")
    refused(bundle, "pipe is a link or a special file")
    (bundle / "pipe").unlink()

    edit(bundle / evidence.CERTIFICATE, lambda c: c["profile"].update(name=str(small)))
    reseal(bundle)
    status, output = lab("verify", bundle)
    assert status == 1
    assert "is not installed" in output


def test_a_bundle_past_the_size_is_refused_unread(failing, copy, refused):
    bundle = copy(failing)
    refused(bundle, "raise --max-size", "--max-size", "20KB")
    with open(bundle / "sparse", "wb") as file:
        file.truncate(2**36)
    refused(bundle, "over 1.0 GiB")


@pytest.mark.parametrize(
    ("pattern", "content", "complaint"),
    [
        ("rows/*sin*/run-1.safetensors", b"\x80\x04cos\nsystem\n.", "is not a safetensors file"),
        ("rows/*sin*/run-1.json", b"[" * 100_000, "is not JSON"),
        ("rows/*sin*/run-1.json", b"{}", "is damaged"),
        ("system.json", b'{"format": 2}', "Upgrade runparity"),
    ],
    ids=["pickle", "nesting", "empty", "newer"],
)
def test_a_damaged_file(failing, copy, refused, pattern, content, complaint):
    bundle = copy(failing)
    next(bundle.glob(pattern)).write_bytes(content)
    reseal(bundle)
    refused(bundle, complaint)
