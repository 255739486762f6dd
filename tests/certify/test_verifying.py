import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from runparity import UsageError
from runparity._certify.signing import PASSPHRASE, PrivateKey, check_signature, read_public_key

RELEASED = Path(__file__).parent / "data/format-1"


def test_only_the_verifiers_key_authenticates(lab, small, honest, keys):
    status, output = lab("verify", honest, "--profile", small)
    assert status == 0
    assert "unauthenticated" in output
    status, output = lab("verify", honest, "--profile", small, "--key", keys[1], "--json")
    facts = json.loads(output)
    assert (status, facts["authentication"], facts["verdict"]) == (0, "authenticated", "conformant")


def test_an_honest_failure_verifies_unless_more_is_required(lab, small, honest, failing):
    assert lab("verify", failing, "--profile", small)[0] == 0
    for demand in ("--require-conformant", "--require-hardware"):
        assert lab("verify", honest, "--profile", small, demand)[0] == 0
        status, output = lab("verify", failing, "--profile", small, demand)
        assert status == 1
        assert f"{demand} is not met" in output


def test_the_bundles_copy_of_the_profile_is_never_the_anchor(lab, honest):
    status, output = lab("verify", honest)
    assert status == 1
    assert "small@1, which is not installed" in output
    status, output = lab("verify", honest, "--profile", honest / "profile")
    assert status == 2
    assert "the bundle's own copy" in output
    assert "yours is core-fp16@1" in lab("verify", honest, "--profile", "core-fp16@1")[1]


def test_what_a_file_manager_leaves_does_no_harm(lab, small, honest, copy):
    (bundle := copy(honest)).joinpath(".DS_Store").write_bytes(b"\0")
    assert lab("verify", bundle, "--profile", small)[0] == 0


def test_a_bundle_of_format_1_still_verifies(lab, monkeypatch):
    monkeypatch.chdir(RELEASED)
    status, output = lab("verify", "bundle", "--profile", "profile", "--key", "signer.pub")
    assert status == 0, output


@pytest.mark.slow
def test_verifying_takes_no_runtime_no_process_and_no_socket():
    script = (
        "import sys, torch\n"
        "def forbid(event, _):\n"
        "    assert not event.startswith(('socket.', 'subprocess.', 'os.fork', 'pickle.')), event\n"
        "from runparity._cli.main import main\n"
        "sys.addaudithook(forbid)\n"
        "try:\n    main()\n"
        "finally:\n    assert not [m for m in sys.modules if m.startswith('runparity.runners')]"
    )
    given = ["bundle", "--profile", "profile", "--key", "signer.pub"]
    command = [sys.executable, "-c", script, "verify", *given]
    done = subprocess.run(command, cwd=RELEASED, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "conformant with waivers" in done.stdout


def test_openssl_accepts_the_envelope(honest, keys, tmp_path):
    envelope = json.loads((honest / "statement.dsse.json").read_text())
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    assert json.loads(payload)["_type"] == "https://in-toto.io/Statement/v1"
    (tmp_path / "in").write_bytes(b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload))
    (tmp_path / "sig").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    command = ["openssl", "pkeyutl", "-verify", "-rawin", "-in", "in", "-sigfile", "sig"]
    subprocess.run([*command, "-pubin", "-inkey", keys[1]], cwd=tmp_path, check=True)


def signs_for(private, public):
    files = {"statement.json": b"{}", "statement.dsse.json": PrivateKey(private).envelope(b"{}")}
    check_signature(files, read_public_key(public))
    return PrivateKey(private).signer == read_public_key(public)


@pytest.mark.parametrize("kind", ["EC -pkeyopt ec_paramgen_curve:P-256", "RSA -quiet"])
def test_keys_of_openssl_sign(lab, kind):
    private, public = lab.key("other", "-algorithm", *kind.split())
    public.write_bytes(b"\xef\xbb\xbf" + public.read_bytes().replace(b"\n", b"\r\n"))
    assert signs_for(private, public)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not on PATH")
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_keys_of_ssh_keygen_sign(tmp_path, kind):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", tmp_path / "id"], check=True)
    assert signs_for(tmp_path / "id", tmp_path / "id.pub")


def test_an_encrypted_key_needs_its_passphrase(keys, tmp_path, monkeypatch):
    locked = tmp_path / "locked.pem"
    command = [
        "openssl",
        "pkey",
        "-in",
        keys[0],
        "-aes256",
        "-passout",
        "pass:open",
        "-out",
        locked,
    ]
    subprocess.run(command, check=True)
    with pytest.raises(UsageError, match="is encrypted"):
        PrivateKey(locked)
    monkeypatch.setenv(PASSPHRASE, "shut")
    with pytest.raises(UsageError, match="does not open"):
        PrivateKey(locked)
    monkeypatch.setenv(PASSPHRASE, "open")
    assert signs_for(locked, keys[1])


def test_the_wrong_kind_of_key_is_a_wrong_call(lab, small, honest, keys, tmp_path):
    for key in (keys[1], lab.key("exchange", "-algorithm", "x25519")[0], tmp_path / "absent"):
        status, output = lab.certify(small, tmp_path / "out", "--key", key)
        assert (status, (tmp_path / "out").exists()) == (2, False)
        assert key.name in output
    for key in (keys[0], honest / "system.json"):
        assert lab("verify", honest, "--profile", small, "--key", key)[0] == 2
