"""What a certificate's pages say, in either format."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from runparity import Certificate

from .._text import counted, one_line, readable_time
from . import _plots, _system
from ._blocks import AMBER, GREEN, RED, SLATE, Banner, Block, Heading, Paragraph, Table
from ._ulps import ulp_section

_FACTS = (20, 80)
_MAX_TEXT = 2000
_MAX_NOTES = 60


def title(certificate: Certificate) -> str:
    subject = f"{one_line(certificate.runner, 40)} on {one_line(_profile(certificate), 40)}"
    return f"{subject}: {certificate.headline}"


def blocks(certificate: Certificate) -> list[Block]:
    sections = [_first_page, _coverage, _accuracy, ulp_section]
    sections += [_failures, _waivers, _notes, _appendix]
    return [block for section in sections for block in section(certificate)]


def _first_page(certificate: Certificate) -> Iterator[Block]:
    profile, signer, rows = certificate.profile, certificate.signer, certificate.rows
    vectors = counted(sum(len(row.vectors) for row in rows), "vector")
    flushing = "may" if profile.allows_flushing else "may not"
    signature = "None: this report is unauthenticated."
    if signer:
        signature = f"Check it with the signer's public key, whose SHA-256 is {signer.fingerprint}"
    yield _banner(certificate)
    yield Table(
        _FACTS,
        [
            ("Runner", one_line(certificate.runner)),
            ("Profile", one_line(f"{_profile(certificate)}: {profile.summary}".removesuffix(": "))),
            ("Profile SHA-256", profile.sha256),
            (
                "Method",
                f"{counted(len(rows), 'row')} with {vectors}, each compiled alone and run afresh "
                f"{certificate.repeats} times. Subnormals {flushing} be flushed to zero.",
            ),
            ("Issued", one_line(readable_time(certificate.issued))),
            ("Signature", signature),
        ],
    )
    yield Heading("System")
    yield Table(_FACTS, _system.in_brief(certificate))
    yield Heading("How to read this")
    yield Paragraph(
        "This report is evidence from whoever signed it. The command 'runparity verify FOLDER "
        "--key PUBLIC_KEY' judges the bundle's raw outputs again, against your own copy of the "
        "profile. It cannot expose forged outputs or prove which chip ran, and it says nothing "
        "of programs and inputs outside the profile."
    )


def _banner(certificate: Certificate) -> Banner:
    states = Counter[str](row.state for row in certificate.rows)
    tally = f"{states['pass']} of {counted(len(certificate.rows), 'row')} pass"
    others = ("waived", "failed", "inconclusive")
    tally += "".join(f", {states[state]} {state}" for state in others if states[state])
    lines = [f"{one_line(certificate.runner, 60)} on {_profile(certificate)}: {tally}."]
    headline = certificate.verdict.capitalize()
    colour = {"conformant": GREEN, "conformant with waivers": AMBER}.get(certificate.verdict, RED)
    if certificate.execution != "native":
        headline += f" ({certificate.execution})"
        lines.insert(0, f"NOT A HARDWARE CERTIFICATE: the run was {certificate.execution}.")
        colour = RED if colour == RED else SLATE
    kind = "certificate" if certificate.hardware_certificate else "report"
    return Banner(f"runparity conformance {kind}", headline, lines, colour)


def _coverage(certificate: Certificate) -> Iterator[Block]:
    states = defaultdict(list)
    operators: dict[str, set[str]] = defaultdict(set)
    for row in certificate.rows:
        states[row.family].append(row.state)
        names = (op.removeprefix("aten.").partition(".")[0] for op in row.ops)
        operators[row.family].update(name for name in names if not name.startswith("_assert"))
    yield Heading("Coverage", starts_page=True)
    yield Paragraph(
        "A row is a program in one dtype. It passes if every vector agrees with the reference in "
        "every run, the runs give the same bits, and no operator falls back from the claimed "
        "device."
    )
    yield from _plots.coverage(states)
    listed = [
        (one_line(f), one_line(", ".join(sorted(o)), _MAX_TEXT)) for f, o in operators.items()
    ]
    yield Table((25, 75), listed, ("Family", "Operators"))


def _accuracy(certificate: Certificate) -> Iterator[Block]:
    used: dict[str, list[tuple[float, str]]] = {row.family: [] for row in certificate.rows}
    ulps, totals = defaultdict(list), Counter[str]()
    for row in certificate.rows:
        totals[row.family] += len(row.vectors)
        for vector in row.vectors:
            if vector.allowance_used is not None:
                used[row.family].append((vector.allowance_used, f"{row.id}, {vector.name}"))
            if vector.max_ulps is not None:
                ulps[row.family].append(vector.max_ulps)
    table = []
    for family, pairs in used.items():
        worst, place = max(pairs, default=(None, ""))
        figures = (_median(ulps[family]), _median([share for share, _ in pairs]), _figure(worst))
        compared = f"{len(pairs)} of {totals[family]}"
        table.append((one_line(family), compared, *figures, one_line(place) if worst else ""))
    yield Heading("Accuracy by operator family", starts_page=True)
    yield Paragraph(
        "Each mark is a vector, placed by the share of its allowance that its worst element or "
        "statistic used. A cross is past the limit. Vectors without comparable outputs have no "
        "mark. ULPs are each vector's largest error against PyTorch."
    )
    yield from _plots.accuracy({f: [share for share, _ in pairs] for f, pairs in used.items()})
    head = ("Family", "Vectors compared", "Median ULPs", "Median share", "Worst share", "Worst at")
    yield Table((23, 11, 9, 9, 10, 38), table, head)


def _failures(certificate: Certificate) -> Iterator[Block]:
    table = []
    for row in certificate.rows:
        for number, fault in enumerate(row.faults):
            is_whole = len(fault.vectors) in (0, len(row.vectors)) and fault.outcome != "mismatch"
            vectors = "all" if is_whole else one_line(", ".join(fault.vectors))
            name, waiver = "" if number else one_line(row.id), str(fault.waiver or "-")
            table.append((name, fault.outcome, vectors, one_line(fault.detail), waiver))
    yield Heading("Failures")
    head = ("Row", "Outcome", "Vectors", "What happened", "Waiver")
    yield Table((28, 12, 11, 42, 7), table, head) if table else Paragraph("None.")


def _waivers(certificate: Certificate) -> Iterator[Block]:
    used = {fault.waiver for row in certificate.rows for fault in row.faults}
    table = []
    for number, waiver in enumerate(certificate.waivers, 1):
        scope = " or ".join(waiver.outcomes) or "any failure"
        scope += f" on {', '.join(waiver.vectors)}" if waiver.vectors else ""
        scope += "" if number in used else " (not needed)"
        texts = (", ".join(waiver.rows), scope, waiver.reason)
        table.append((str(number), *(one_line(text, len(text) * 8 + 1) for text in texts)))
    yield Heading("Waivers")
    head = ("No.", "Rows", "Excuses", "The signer's reason")
    yield Table((5, 32, 19, 44), table, head) if table else Paragraph("None.")


def _notes(certificate: Certificate) -> Iterator[Block]:
    rows = defaultdict(list)
    for row in certificate.rows:
        for note in row.notes:
            rows[note].append(row.id)
    if rows:
        table = [(one_line(note), one_line(", ".join(ids))) for note, ids in rows.items()]
        if (more := len(table) - _MAX_NOTES) > 0:
            table[_MAX_NOTES:] = [(f"{counted(more, 'more note')} in certificate.json", "")]
        yield Heading("Notes")
        yield Table((60, 40), table, ("What the runner did, or the profile allows", "Rows"))


def _appendix(certificate: Certificate) -> Iterator[Block]:
    yield Heading("The system in full")
    yield Table((32, 68), _system.in_full(certificate))


def _profile(certificate: Certificate) -> str:
    return f"{certificate.profile.name}@{certificate.profile.version}"


def _median(values: Sequence[float]) -> str:
    return _figure(statistics.median_high(values) if values else None)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}" if math.isfinite(value) else "infinite"
