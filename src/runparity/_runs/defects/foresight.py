"""Finds the catalogue's defects that a graph could meet, before anything has run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from runparity._api.defects import Severity
from runparity._runs.defects.catalogue import Catalogue, KnownDefect, Sign, Toolchain
from runparity._runs.defects.failures import Call, parse_calls, severity_of
from runparity._runs.defects.recognition import fits, is_among, plain_name

# Gravest first. With no failure seen yet, one on any input weighs more than one on rare values.
GRAVITY: tuple[Severity, ...] = ("wrong", "crash", "refusal", "precision", "edge")


class Prospect(NamedTuple):
    """`calls` are those that could meet it."""

    toolchain: Toolchain
    defect: KnownDefect
    severity: Severity
    calls: Sequence[Call]


def toolchains_of(catalogue: Catalogue, runners: Collection[str]) -> list[Toolchain]:
    """Without runners, all."""
    return [
        toolchain
        for toolchain in catalogue
        if not runners or any(is_among(plain_name(name), toolchain.runners) for name in runners)
    ]


def prospects(toolchains: Catalogue, described: Iterable[str]) -> list[Prospect]:
    """Gravest first. Within a severity: those seen in real models, then those with no fix."""
    calls, found = parse_calls(list(described)), {}
    for toolchain in toolchains:
        own = [c for c in calls if not (toolchain.delegated and c.has("outside_delegate"))]
        for defect in toolchain.defect:
            if defect.id not in found and (met := dict(_meetings(defect, own))):
                severity = min(met, key=GRAVITY.index)
                found[defect.id] = Prospect(toolchain, defect, severity, met[severity])
    return sorted(
        found.values(),
        key=lambda p: (
            GRAVITY.index(p.severity),
            not p.defect.reaches_models,
            bool(p.defect.fixed_in),
        ),
    )


def is_foreseeable(defect: KnownDefect) -> bool:
    return any(map(_names_calls, defect.signs)) if defect.graphs is None else bool(defect.graphs)


def _meetings(defect: KnownDefect, calls: Sequence[Call]) -> Iterator[tuple[Severity, list[Call]]]:
    met: dict[Severity, list[Call]] = defaultdict(list)
    if defect.graphs is None:
        for sign in filter(_names_calls, defect.signs):
            met[defect.severity or _severity(sign)] += [call for call in calls if fits(call, sign)]
    else:
        gravest = min(map(_severity, defect.signs), key=GRAVITY.index, default=GRAVITY[0])
        for graph in defect.graphs:
            met[defect.severity or gravest] += _first_calls(graph, calls)
    return ((severity, found) for severity, found in met.items() if found)


def _names_calls(sign: Sign) -> bool:
    """What a pass does to an operator depends on neighbours, which such a sign does not give."""
    return bool(sign.ops or sign.dtypes or sign.arguments) and not sign.passes


def _severity(sign: Sign) -> Severity:
    kind = "precision" if sign.kinds == ["precision"] else None
    is_ordinary = not sign.classes or "ordinary" in sign.classes
    if sign.status == "mismatch" and not is_ordinary:
        return "edge"
    return severity_of(sign.status, kind, "ordinary")


def _first_calls(graph: str, calls: Sequence[Call]) -> list[Call]:
    """Those that fit its first pattern, if some call fits each, and none fits one with a `!`."""
    first, *others = (pattern.strip() for pattern in graph.split(";"))
    found = [call for call in calls if _is(call, first)]
    holds = (
        any(_is(c, other.lstrip("!")) for c in calls) != other.startswith("!") for other in others
    )
    return found if found and all(holds) else []


def _is(call: Call, pattern: str) -> bool:
    """A pattern is worded as a call is. `|` parts alternatives, and `!` asks for an absence."""
    ops, dtypes, *words = pattern.split()
    dtype = ",".join(call.dtypes) if "," in dtypes else call.dtype
    return (
        is_among(call.op, ops.split("|"))
        and is_among(dtype, dtypes.split("|"))
        and all(any(map(call.has, w.lstrip("!").split("|"))) != w.startswith("!") for w in words)
    )
