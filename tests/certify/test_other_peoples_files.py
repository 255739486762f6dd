"""No command removes or replaces what runparity did not make."""

import errno
import shutil
from pathlib import Path

import pytest


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("switch", ["--overwrite", "--resume"])
@pytest.mark.parametrize(
    "name",
    [
        "rows/notes.txt",
        "rows/001-mine/photo.png",
        "profile/outline.toml",
        "results.json",
        "certificate.pdf",
        "statement.dsse.json",
        ".draft.tmp",
        ".lock",
    ],
)
def test_a_file_put_into_a_bundle(lab, small, honest, copy, name, switch):
    put((bundle := copy(honest)) / name)
    before = contents(bundle)
    status, output = lab.certify(small, bundle, switch)
    assert (status, contents(bundle)) == (2, before)
    assert f"holds {name}" in output


@pytest.mark.parametrize(
    "names", [["system.json", "results.json"], ["system.json", "rows/a.csv"], [".draft.tmp"]]
)
def test_a_folder_that_only_looks_like_a_bundle(lab, small, tmp_path, names):
    for name in names:
        put(tmp_path / name)
    before = contents(tmp_path)
    assert (lab.certify(small, tmp_path, "--overwrite")[0], contents(tmp_path)) == (2, before)


def test_the_released_bundle_is_ours_to_replace_but_not_its_litter(lab, small, copy):
    bundle = copy(Path(__file__).parent / "data/format-1/bundle")
    put(litter := next(bundle.glob("rows/*sin*")) / ".DS_Store")
    put(torn := bundle / f".{'a' * 32}.tmp")
    assert lab.certify(small, bundle, "--overwrite")[0] == 0
    assert (litter.exists(), torn.exists()) == (True, False)
    assert lab("verify", bundle, "--profile", small)[0] == 0


@pytest.mark.parametrize("name", ["profile.json", "inputs.safetensors"])
@pytest.mark.parametrize("holds_profile", [False, True])
def test_freezing_over_a_file_of_the_same_name(lab, small, tmp_path, name, holds_profile):
    if holds_profile:
        shutil.copytree(small, tmp_path, dirs_exist_ok=True)
    put(tmp_path / name)
    before, outline = contents(tmp_path), lab.folder / "small.toml"
    status, output = lab("profile", "freeze", outline, "--out", tmp_path, "--overwrite")
    assert (status, contents(tmp_path)) == (2, before)
    assert f"{name} is not runparity's" in output


def test_freezing_over_a_profile_keeps_what_lies_beside_it(lab, small, copy):
    put((folder := copy(small)) / "README")
    outline = lab.outline("other", ["halve"])
    assert lab("profile", "freeze", outline, "--out", folder, "--overwrite")[0] == 0
    assert "other@1" in lab("profile", "show", folder)[1]
    assert (folder / "README").exists()


def test_drawing_pages_over_a_file_or_into_the_bundle(lab, small, honest, tmp_path):
    def draw(folder):
        return lab("verify", honest, "--profile", small, "--pages", folder)[0]

    assert (draw(tmp_path), draw(tmp_path)) == (0, 0)
    put(tmp_path / "certificate.pdf")
    before = contents(tmp_path), contents(honest)
    assert (draw(tmp_path), draw(honest / "own")) == (2, 2)
    assert (contents(tmp_path), contents(honest)) == before


@pytest.mark.parametrize("command", ["certify", "verify", "freeze"])
def test_a_full_disk_gives_no_verdict_and_loses_nothing(
    lab, small, honest, tmp_path, monkeypatch, command
):
    out, write = tmp_path / "out", Path.write_bytes
    run = {
        "certify": lambda: lab.certify(small, out, "--resume"),
        "verify": lambda: lab("verify", honest, "--profile", small, "--pages", out),
        "freeze": lambda: lab("profile", "freeze", lab.folder / "small.toml", "--out", out),
    }[command]

    last = b'{"format"' if command == "freeze" else b"%PDF"

    def write_until_full(path, data):
        if path.is_relative_to(out) and data.startswith(last):
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        status, output = run()
    assert status == 3, output
    assert run()[0] == 0
