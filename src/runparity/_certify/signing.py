"""The in-toto statement that lists a bundle's digests, and its DSSE envelope."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey  # type: ignore[attr-defined]

from runparity._base.errors import UsageError
from runparity._base.files import read_text
from runparity._certify.certificate import Certificate, Signer
from runparity._certify.documents import Flaw, parse_json, sha256
from runparity._certify.evidence import ENVELOPE, STATEMENT, Files

PASSPHRASE = "RUNPARITY_KEY_PASSPHRASE"

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PREDICATE_TYPE = "urn:runparity:certificate:1"
_CLAIMS = {
    "headline",
    "verdict",
    "execution",
    "hardware_certificate",
    "runner",
    "profile",
    "issued",
}
_KINDS = "Ed25519, ECDSA or RSA"
_MIN_RSA_BITS = 2048


def statement_of(files: Files, certificate: Certificate) -> bytes:
    subjects = [{"name": n, "digest": {"sha256": digest}} for n, digest in digests(files).items()]
    return _as_json(
        {
            "_type": _STATEMENT_TYPE,
            "predicateType": _PREDICATE_TYPE,
            "predicate": certificate.model_dump(include=_CLAIMS),
            "subject": subjects,
        }
    )


def digests(files: Files) -> dict[str, str]:
    return {name: sha256(files[name]) for name in sorted(files.keys() - {STATEMENT, ENVELOPE})}


def listed_digests(statement: bytes) -> dict[str, str]:
    try:
        subjects = parse_json(STATEMENT, statement)["subject"]
        return {str(subject["name"]): str(subject["digest"]["sha256"]) for subject in subjects}
    except (KeyError, TypeError):
        raise Flaw(f"{STATEMENT} is not an in-toto statement.") from None


class PrivateKey:
    """A PEM file of openssl's, or a key of ssh-keygen's."""

    def __init__(self, path: Path) -> None:
        text = read_text(path).strip().encode()
        if b"PRIVATE KEY" not in text:
            raise UsageError(f"{path} holds no private key. Name the one that you sign with.")
        is_ssh = b"OPENSSH PRIVATE KEY" in text
        load = serialization.load_ssh_private_key if is_ssh else serialization.load_pem_private_key
        try:
            key = _unlocked(load, text, path)
            self.signer = _signer(key.public_key())
            self._signer = CryptoSigner(key, _verifier(self.signer))
        except UnsupportedAlgorithm as error:
            cure = "pip install bcrypt" if "bcrypt" in str(error) else f"use an {_KINDS} key"
            raise UsageError(f"cannot use {path}: {error}. To cure that, {cure}.") from None
        except ValueError as error:
            problem = str(error).partition(". ")[0].rstrip(".")
            raise UsageError(f"cannot use {path}: {problem}. Give an {_KINDS} key.") from None

    def envelope(self, statement: bytes) -> bytes:
        envelope = Envelope(statement, _PAYLOAD_TYPE, {})
        envelope.sign(self._signer)
        return _as_json(envelope.to_dict())


def read_public_key(path: Path) -> Signer:
    text = read_text(path).strip()
    if "PRIVATE KEY" in text:
        raise UsageError(f"{path} is a private key. Give its public key.")
    try:
        return _signer(_public_key(text))
    except (ValueError, UnsupportedAlgorithm):
        raise UsageError(
            f"{path} holds no public key. Give an {_KINDS} key, as PEM or as ssh-keygen's .pub."
        ) from None


def check_signature(files: Files, signer: Signer) -> None:
    """Raises Flaw unless that key signed this very statement."""
    try:
        if _signer(_public_key(signer.public_key)) != signer:
            raise Flaw("the signer's fingerprint is not that of its key.")
        envelope = Envelope.from_dict(parse_json(ENVELOPE, files[ENVELOPE]))
        if len(envelope.signatures) != 1 or _as_json(envelope.to_dict()) != files[ENVELOPE]:
            raise Flaw(f"{ENVELOPE} has been edited.")
        envelope.verify([_verifier(signer)], threshold=1)
    except VerificationError:
        raise Flaw(f"the signature in {ENVELOPE} is not valid.") from None
    except (AttributeError, KeyError, TypeError, ValueError, UnsupportedAlgorithm):
        raise Flaw(f"{ENVELOPE} or the signer's key is damaged.") from None
    if (envelope.payload_type, envelope.payload) != (_PAYLOAD_TYPE, files[STATEMENT]):
        raise Flaw(f"the signature is for another statement than {STATEMENT}.")


def _unlocked(load: Callable[..., Any], text: bytes, path: Path) -> Any:
    try:
        return load(text, None)
    except (TypeError, ValueError) as error:
        if "password" not in str(error).lower():
            raise
    if (passphrase := os.environ.get(PASSPHRASE)) is None and sys.stdin.isatty():
        passphrase = click.prompt(f"Passphrase of {path}", hide_input=True, err=True)
    if not passphrase:
        raise UsageError(f"{path} is encrypted. Put its passphrase in {PASSPHRASE}.")
    try:
        return load(text, passphrase.encode())
    except ValueError:
        raise UsageError(f"the passphrase does not open {path}. Check {PASSPHRASE}.") from None


def _public_key(text: str) -> Any:
    if "-----BEGIN" in text:
        return serialization.load_pem_public_key(text.encode())
    return serialization.load_ssh_public_key(text.encode())


def _signer(key: Any) -> Signer:
    """The fingerprint is the SHA-256 of the key's DER form, which openssl can print too."""
    if SSlibKey.from_crypto(key).keytype == "rsa" and key.key_size < _MIN_RSA_BITS:
        raise ValueError(f"an RSA key needs {_MIN_RSA_BITS} bits")
    der, pem = (
        key.public_bytes(encoding, serialization.PublicFormat.SubjectPublicKeyInfo)
        for encoding in (serialization.Encoding.DER, serialization.Encoding.PEM)
    )
    return Signer(fingerprint=sha256(der), public_key=pem.decode())


def _verifier(signer: Signer) -> SSlibKey:
    return SSlibKey.from_crypto(_public_key(signer.public_key), keyid=signer.fingerprint)


def _as_json(content: object) -> bytes:
    return json.dumps(content, indent=1, sort_keys=True).encode() + b"\n"
