"""Comparing what a bundle states with what this release makes of its evidence.

Only what this release's own code gives is vouched for. A difference is tampering if the bundle
names that very code, or if no judge and no drawing code could explain it.
"""

from collections.abc import Iterator
from typing import Any

from runparity._api.records import Run
from runparity._certify import evidence
from runparity._certify.certificate import Certificate, RowResult
from runparity._certify.conclusions import conclude, judge_evidence
from runparity._certify.differences import untruths
from runparity._certify.documents import parse
from runparity._certify.evidence import CERTIFICATE, RESULTS, STATEMENT, Files
from runparity._certify.pages import draw_report
from runparity._certify.profile import Profile
from runparity._certify.signing import statement_of
from runparity._certify.verification import Verification

_LABELS: dict[str, Any] = {
    "headline": True,
    "verdict": True,
    "execution": True,
    "hardware_certificate": True,
    "runner": True,
    "profile": {"name", "version", "summary", "sha256", "allows_flushing"},
    "repeats": True,
    "system": True,
}


def check_claims(files: Files, stated: Certificate, profile: Profile) -> Verification:
    """Raises Flaw."""
    judged, given = judge_evidence(profile, files), (stated.waivers, stated.issued, stated.signer)
    found, run = conclude(judged, *given)
    discrepancies, is_own = list(judged.discrepancies()), stated.issuer.judge == found.issuer.judge
    if is_own and discrepancies:
        return Verification(discrepancies)
    if gaps := list(_gaps(found)):
        return Verification(gaps)
    recorded, recorded_run = conclude(judged.as_recorded(), *given)
    results = parse(Run, RESULTS, files[RESULTS])
    details = {
        CERTIFICATE: list(untruths(*(_details(each) for each in (stated, found)))),
        RESULTS: list(untruths(*(r.model_dump(exclude={"format"}) for r in (results, run)))),
    }
    lasting = {
        CERTIFICATE: list(untruths(_verdicts(stated), _verdicts(recorded))),
        RESULTS: list(untruths(_records(results), _records(recorded_run))),
    }
    wrong = details if is_own else lasting
    if problems := [f"{name}: {text}." for name, texts in wrong.items() for text in texts]:
        return Verification(problems)
    problems, unchecked_pages = _check_pages(files, stated, found, not details[CERTIFICATE])
    if files[STATEMENT] != statement_of(files, stated):
        problems.append(f"{STATEMENT} does not state what the evidence gives.")
    if problems:
        return Verification(problems)
    if disputes := list(_disputes(recorded, found)):
        return Verification(disputes=disputes)
    differing = [name for name, texts in details.items() if texts]
    # It repeats the figures of the records.
    differing += [RESULTS, f"{evidence.ROWS}/"] if discrepancies else []
    return Verification(
        certificate=found,
        unchecked_pages=unchecked_pages,
        unchecked_details=list(dict.fromkeys(differing)),
    )


def _gaps(found: Certificate) -> Iterator[str]:
    for row in found.rows:
        yield from (
            f"{row.id} is missing: {f.detail}." for f in row.faults if f.outcome == "missing"
        )


def _details(certificate: Certificate) -> dict[str, Any]:
    return certificate.model_dump(exclude={"format", "issuer"})


def _verdicts(certificate: Certificate) -> dict[str, Any]:
    """What follows from the statuses in the records, in every release that reads the format."""
    rows = [
        {
            **row.model_dump(include={"id", "family", "ops", "state"}),
            "faults": _outcomes(row),
            "agreeing": ", ".join(vector.name for vector in row.vectors if vector.agrees),
        }
        for row in certificate.rows
    ]
    return {**certificate.model_dump(include=_LABELS), "rows": rows}


def _records(run: Run) -> dict[str, Any]:
    """What results.json copies from the records and the system description."""
    copied = run.model_dump(include={"started", "finished", "environments"})
    return {**copied, "cells": [cell.model_dump(exclude={"notes"}) for cell in run.cells]}


def _outcomes(row: RowResult) -> list[tuple[str, str, int]]:
    """By vector, since faults are grouped by their wording. The state says "inconclusive"."""
    return sorted(
        (vector, fault.outcome, fault.waiver or 0)
        for fault in row.faults
        for vector in fault.vectors or [""]
        if fault.outcome != "inconclusive"
    )


def _check_pages(
    files: Files, stated: Certificate, found: Certificate, is_accurate: bool
) -> tuple[list[str], list[str]]:
    """The problems, and the pages that could not be checked."""
    problems, unchecked = [], []
    for name in evidence.REPORTS:
        # An accurate certificate may still differ in the last digits of a figure.
        if files[name] == draw_report(name, stated if is_accurate else found):
            continue
        is_own = stated.issuer.pages.get(name) == found.issuer.pages[name]
        if is_own and files[name] != draw_report(name, stated):
            problems.append(f"{name} is not the report that the evidence gives.")
        else:
            unchecked.append(name)
    return problems, unchecked


def _disputes(recorded: Certificate, found: Certificate) -> Iterator[str]:
    """The rows on which this judge does not agree with the records, in either direction."""
    for old, new in zip(recorded.rows, found.rows, strict=True):
        if (old.state, _outcomes(old)) != (new.state, _outcomes(new)):
            yield f"{old.id}: its records give {_brief(old)}, and this judge finds {_brief(new)}."


def _brief(row: RowResult) -> str:
    faults = [
        f"{f.outcome}{' on ' * bool(f.vectors)}{', '.join(f.vectors)} ({f.detail})"
        for f in row.faults
    ]
    return " and ".join(faults) or "no fault"
