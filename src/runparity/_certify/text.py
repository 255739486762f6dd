"""What `certify` and `verify` print."""

from collections import Counter
from typing import Any, get_args

from rich.text import Text

from runparity._base.text import columns, counted, printable
from runparity._certify.certificate import Certificate, State

_MAX_DETAIL = 110


def as_json(certificate: Certificate) -> dict[str, Any]:
    facts = certificate.model_dump(exclude={"rows", "system", "signer", "issuer"})
    states = Counter(row.state for row in certificate.rows)
    return {
        **facts,
        "signer": certificate.signer and certificate.signer.fingerprint,
        "rows": {state: states[state] for state in get_args(State)},
        "faults": [
            {"row": row.id, **f.model_dump()} for row in certificate.rows for f in row.faults
        ],
    }


def as_lines(certificate: Certificate) -> list[Text]:
    """Each failed row with its first fault, every waiver, and last the verdict."""
    table = []
    for row in certificate.rows:
        if faults := [fault for fault in row.faults if not fault.waiver]:
            first = faults[0]
            place = f"{first.vectors[0]}: " if first.outcome == "mismatch" else ""
            outcomes = ", ".join(dict.fromkeys(fault.outcome for fault in faults))
            table.append([row.id, outcomes, one_line(place + first.detail)[:_MAX_DETAIL]])
    lines = columns(table)
    used = {fault.waiver for row in certificate.rows for fault in row.faults}
    for number, waiver in enumerate(certificate.waivers, 1):
        label = f"Waiver {number}{'' if number in used else ' (not needed)'}"
        lines.append(Text(one_line(f"{label}: {', '.join(waiver.rows)}: {waiver.reason}")))
    states = Counter(row.state for row in certificate.rows)
    tally = f"{states['pass']} of {counted(len(certificate.rows), 'row')} pass"
    tally += "".join(f", {states[state]} {state}" for state in get_args(State)[1:] if states[state])
    subject = f"{certificate.runner} on {certificate.profile.name}@{certificate.profile.version}"
    return [*lines, Text(one_line(f"{subject}: {certificate.headline}. {tally}."), style="bold")]


def one_line(text: str) -> str:
    """A bundle's words must not pass for a line of ours."""
    return printable(" ".join(text.split()))
