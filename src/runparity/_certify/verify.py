"""Checking a bundle against the verifier's own profile. Nothing in the bundle is trusted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from runparity._base.errors import UsageError, describe_exception
from runparity._certify import evidence
from runparity._certify.certificate import Certificate, Signer
from runparity._certify.documents import Flaw, parse
from runparity._certify.evidence import CERTIFICATE, ENVELOPE, RESULTS, STATEMENT, Files
from runparity._certify.folder import MAX_BUNDLE_BYTES, read_bundle
from runparity._certify.profile import Profile, installed_profiles, load_profile, locate_profile
from runparity._certify.signing import check_signature, digests, listed_digests
from runparity._certify.verification import Verification


def verify(
    folder: Path,
    key: Signer | None = None,
    profile: str | None = None,
    limit: int = MAX_BUNDLE_BYTES,
) -> Verification:
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}. Name a bundle's folder, unpacked.")
    anchor = _own_copy(profile, folder) if profile else None
    try:
        files = read_bundle(folder, limit)
        if problems := list(changed_files(files)):
            return Verification(problems)
        stated = parse(Certificate, CERTIFICATE, files[CERTIFICATE])
        _check_signer(files, stated, key)
        anchor = anchor or _installed(stated)
        if problems := list(_strangers(files, stated, anchor)):
            return Verification(problems)
        from runparity._certify.claims import check_claims

        found = check_claims(files, stated, anchor)
    except Flaw as flaw:
        return Verification([str(flaw)])
    except (ValueError, RuntimeError, OverflowError) as error:
        return Verification([f"it holds what no bundle does: {describe_exception(error):.300}"])
    return replace(found, is_authenticated=key is not None and not found.problems)


def changed_files(files: Files, excused: Collection[str] = ()) -> Iterator[str]:
    if STATEMENT not in files:
        is_begun = evidence.SYSTEM in files
        what = "it is unfinished, or has lost that file" if is_begun else "this is not a bundle"
        raise Flaw(f"there is no {STATEMENT}: {what}.")
    listed, found = listed_digests(files[STATEMENT]), digests(files)
    for name in sorted({*listed, *found, CERTIFICATE, RESULTS, *evidence.REPORTS} - {*excused}):
        if name not in found:
            yield f"{name} is missing."
        elif name not in listed:
            yield f"{name} has been added. If you put it there, move it out."
        elif listed[name] != found[name]:
            yield f"{name} has changed: its digest is not the one in {STATEMENT}."


def _own_copy(selector: str, bundle: Path) -> Profile:
    folder = locate_profile(selector)
    if folder.resolve().is_relative_to(bundle.resolve()):
        raise UsageError(
            f"{folder} is the bundle's own copy, which proves nothing. "
            "Get the profile from its author."
        )
    return load_profile(folder)


def _installed(stated: Certificate) -> Profile:
    """The bundle's word only chooses among installed profiles, and is never taken for a path."""
    label = f"{stated.profile.name}@{stated.profile.version}"
    if (folder := installed_profiles().get(label)) is None:
        raise Flaw(
            f"it names the profile {label}, which is not installed. "
            "Get that from its author, and give it with --profile."
        )
    return load_profile(folder)


def _check_signer(files: Files, stated: Certificate, key: Signer | None) -> None:
    if (stated.signer is None) != (ENVELOPE not in files):
        raise Flaw(f"{CERTIFICATE} and {ENVELOPE} disagree on whether the bundle is signed.")
    if key and stated.signer is None:
        raise Flaw("it is not signed, so the key cannot authenticate it.")
    if key and stated.signer and stated.signer != key:
        raise Flaw(f"it names the key {stated.signer.fingerprint}, and yours is {key.fingerprint}.")
    if signer := key or stated.signer:
        check_signature(files, signer)


def _strangers(files: Files, stated: Certificate, profile: Profile) -> Iterator[str]:
    """What is not of this profile."""
    label = f"{stated.profile.name}@{stated.profile.version}"
    if label != profile.label:
        cure = f" To accept that version, give --profile {label}." * (
            stated.profile.name == profile.manifest.name and label in installed_profiles()
        )
        raise Flaw(f"it is for the profile {label}, and yours is {profile.label}.{cure}")
    for name, data in profile.files.items():
        if files.get(f"{evidence.PROFILE}/{name}") != data:
            yield f"{evidence.PROFILE}/{name} differs from your copy of {profile.label}."
    for name in sorted(files.keys() - set(evidence.possible_files(profile))):
        yield f"{name} is no part of a bundle for {profile.label}."
