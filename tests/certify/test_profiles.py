import json
import shutil
import zlib
from copy import deepcopy

import pytest
import torch

from runparity._api.records import Declarations, worst_of
from runparity._cases.export import inference
from runparity._cases.flatten import FlatVector
from runparity._certify.profile import MANIFEST, installed_profiles, load_profile, locate_profile
from runparity._certify.thaw import Thaw
from runparity._graph.storing import as_stored, from_stored
from runparity._judge.compare import judge

# Certificates verify only against these very bytes. To change a profile, release a new version.
RELEASED = {
    "core-fp16@1": "84edbc07365a49b5a724e149526fce00b8c64642455d8b91720cf461532fce7b",
    "core-fp16@2": "23b141d8c0295c0634b89ee0b37a82b58c4d987cb612d48635dacdc8416147ba",
    "core-fp32@1": "bfe617bcbcc8fb512638dd48fe5bc145eb0bc1d241038d6a44d7b0ab3c2e686f",
    "core-fp32@2": "c515e1440e8973b91f074f90c431760f7f5c3fcf890e278a530c77d2a9df8c4b",
    "ieee-special-values@1": "5f5d2265bfcd30e05df396f87d6823e1b77210f215145c25c6963968662d67ba",
    "int8@1": "e33d79abe841451ff2bd6e95badbd240a1ebbb9d71110ec03f9b0f761b83e59c",
    "math-bf16@1": "64db6c76c9a8089afe174169c08c2f1ed4a00c2666d67df2f3c1273be474f5d9",
    "math-fp16@1": "4fd8c498f25ca714ee4ccad1fb449059420632c2f1a411e6c6d45151f0b69e90",
    "transformer-fp32@1": "1a1f829ee6ee0293b006f9d7381336d45fa66b8efd24b78cf97f6b8b0371df00",
}


def test_released_profiles_never_change(lab):
    listed = json.loads(lab("profile", "list", "--json")[1])
    assert {profile["profile"]: profile["sha256"] for profile in listed} == RELEASED
    # They are most of the wheel, which must stay under 15 MB.
    files = (file for folder in installed_profiles().values() for file in folder.iterdir())
    assert sum(len(zlib.compress(file.read_bytes(), 1)) for file in files) < 13e6
    assert locate_profile(" Core_FP32 ") == installed_profiles()["core-fp32@2"]


@pytest.mark.parametrize("label", RELEASED)
def test_released_programs_are_written_again_byte_for_byte(label):
    profile = load_profile(locate_profile(label))
    for row in profile.rows:
        vector = FlatVector("any", "ordinary", [tuple(row.program.inputs)])
        # A tensor's name stands in for the tensor.
        row.program = as_stored(from_stored(row.program, str, [vector]), str)
    written = profile.manifest.model_dump_json(exclude_unset=True)
    assert written.encode() + b"\n" == profile.files[MANIFEST]


@pytest.mark.parametrize("label", RELEASED)
def test_this_pytorch_meets_the_frozen_references_and_wrong_answers_do_not(label):
    profile = load_profile(locate_profile(label))
    thaw = Thaw(profile)
    for row in profile.rows:
        honest, spoiled, case = [], [], thaw.job(row).build()
        for stored, vector in zip(row.vectors, case.vectors, strict=True):
            module = deepcopy(case.module)
            with inference():
                right = [[output.clone() for output in module(*call)] for call in vector.calls]
            if row.sweep:
                # Over all inputs, PyTorch's own answers depend on the CPU.
                right = [[thaw.expected(stored)[0][0].true.to(right[0][0].dtype)]]
            wrong = [[torch.ones_like(output) for output in call] for call in right]
            verdicts = [
                judge("", "ordinary", thaw.expected(stored), o, profile.rules(row), Declarations())
                for o in (right, wrong)
            ]
            honest.append(verdicts[0])
            spoiled.append(verdicts[1].status)
        assert worst_of(honest).status == "pass", (row.id, worst_of(honest).message)
        assert "mismatch" in spoiled, row.id


@pytest.mark.slow
@pytest.mark.parametrize("label", RELEASED)
def test_eager_pytorch_is_conformant(lab, label, tmp_path):
    status, output = lab(
        "certify", "--profile", label, "--runner", "torch-eager", "--out", tmp_path
    )
    assert status == 0, output
    assert lab("verify", tmp_path, "--require-conformant")[0] == 0


def test_a_profile_needs_neither_its_suite_nor_this_pytorchs_references(lab, tmp_path, monkeypatch):
    outline = lab.outline("awkward", ["unusual_arguments", "any_length"], tmp_path)
    suite = outline.read_text().partition('suite = "')[2].partition('"')[0]
    shutil.copy(suite, tmp_path / "mine.py")
    outline.write_text(outline.read_text().replace(suite, "mine.py"))
    status, output = lab("profile", "freeze", outline)
    assert status == 0, output
    (tmp_path / "mine.py").unlink()
    monkeypatch.delattr("runparity._judge.references.Referee.expect")

    profile, bundle = tmp_path / "awkward-v1", tmp_path / "out"
    status, output = lab.certify(profile, bundle)
    assert status == 0, output
    assert lab("verify", bundle, "--profile", profile)[0] == 0
    assert "The author&#39;s own." in (bundle / "certificate.html").read_text()
    thaw = Thaw(load_profile(profile))
    ((image,),) = thaw.job(thaw.profile.rows[0]).build().vectors[0].calls
    assert image.is_contiguous(memory_format=torch.channels_last)
    assert not image.is_contiguous()


@pytest.mark.slow
def test_control_flow_can_be_frozen(lab, tmp_path):
    assert lab.certify(lab.freeze("branching", ["branching"], tmp_path), tmp_path / "out")[0] == 0


def test_freezing_repeats_and_replaces_a_profile_only_when_asked(lab, small, tmp_path):
    outline = lab.folder / "small.toml"
    status, output = lab("profile", "freeze", outline)
    assert status == 2
    assert "Raise `version`" in output
    assert load_profile(small).digest in lab("profile", "freeze", outline, "--out", tmp_path)[1]
    assert "ordinary tiny" in lab("profile", "show", tmp_path)[1]


@pytest.mark.parametrize(
    ("cases", "settings", "complaint"),
    [
        (["halv"], {}, "Did you mean 'halve'?"),
        (["halve"], {"dtypes": "fp16"}, "has no row in fp16"),
        (["halve"], {"vectors": "Special"}, "none of the chosen vectors"),
        (["halve"], {"skip_vectors": ["tinny"]}, "Did you mean 'tiny'?"),
        (["halve"], {"verson": 2}, "Did you mean 'version'?"),
        (["hidden_state"], {}, "differs from the module"),
    ],
)
def test_a_bad_outline_is_refused(lab, tmp_path, cases, settings, complaint):
    status, output = lab("profile", "freeze", lab.outline("bad", cases, tmp_path, **settings))
    assert (status, (tmp_path / "bad-v1").exists()) == (2, False)
    assert complaint in output


def test_a_profile_that_is_unknown_unfrozen_or_altered_is_refused(lab, small, copy):
    assert "Did you mean 'core-fp32'?" in lab("profile", "show", "corefp32")[1]
    assert "not frozen yet" in lab("profile", "show", lab.folder / "small.toml")[1]
    with open((altered := copy(small)) / "references.safetensors", "ab") as file:
        file.write(b" ")
    assert "has changed since it was frozen" in lab("profile", "show", altered)[1]


def test_a_profile_can_call_nothing_but_operators(lab, small, copy, tmp_path):
    manifest = copy(small) / "profile.json"
    manifest.write_text(manifest.read_text().replace("aten.sin.default", "builtins.print"))
    status, output = lab.certify(manifest, tmp_path / "out")
    assert status == 3
    assert "it calls builtins.print" in output
