"""A bisection's answer: as JSON, in a sentence, and as a report to file upstream."""

import inspect
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from runparity._base.text import printable
from runparity._setup.artifacts import split_artifact
from runparity._triage.bisect_releases import BisectResult
from runparity._triage.bisect_sighting import Sighting
from runparity._triage.markdown import code, fenced

_MAX_MESSAGE_LINES = 12


def as_json(found: BisectResult) -> dict[str, Any]:
    search = found.bisection
    last, first = map(str, search.bounds()) if search.candidates else (None, None)
    return {
        "first_changed": first,
        "last_unchanged": last,
        "verdict": found.verdict,
        "candidates": list(map(str, search.candidates)),
        "change": _change(found) if first else None,
        "package": found.package,
        "case": found.target.row.case,
        "dtype": found.target.row.dtype,
        "runner": found.selector,
        "skipped": [str(v) for v in sorted(search.sightings) if search.side(v) == "skipped"],
        "flaky": [str(v) for v in sorted(search.sightings) if search.sightings[v].flaky],
        "releases": [_release(found, version) for version in sorted(search.sightings)],
        "summary": summary(found),
        "report": report(found) if first else None,
    }


def as_text(found: BisectResult) -> str:
    if not found.bisection.candidates:
        return printable(summary(found))
    return printable(f"{summary(found)}\n\nTo file upstream:\n\n{report(found)}")


def summary(found: BisectResult) -> str:
    search, package = found.bisection, found.package
    if found.verdict == "ends-agree":
        return (
            f"The ends agree: {package} {search.old} and {search.new} both give "
            f"{search.sightings[search.old].cell.how}, so there is no change to find. "
            "Widen the range, or try another package with --package."
        )
    flaky = ", ".join(str(v) for v in sorted(search.sightings) if search.sightings[v].flaky)
    if found.verdict == "flaky":
        return (
            f"The outcome is flaky on {package} {flaky}, so a search could name the wrong "
            "release. Choose ends at which it repeats."
        )
    last, first = search.bounds()
    text = f"First changed: {package} {first}. Last unchanged: {last}."
    if found.verdict == "range":
        text = (
            f"The change is in one of {package} {', '.join(map(str, search.candidates))}: of "
            f"these only {first} could be judged. Last unchanged: {last}."
        )
    return f"{text} The outcome is flaky on {flaky}." if flaky else text


def report(found: BisectResult) -> str:
    return "\n\n".join(_paragraphs(found))


def _release(found: BisectResult, version: Version) -> dict[str, Any]:
    sighting = found.bisection.sightings[version]
    cell = sighting.cell if sighting.is_steady else None
    return {
        "version": str(version),
        "side": found.bisection.side(version),
        "outcome": str(sighting),
        "status": cell and cell.status,
        "kind": cell and cell.kind,
        "evaluations": len(sighting.cells),
        "versions": sighting.environment.versions,
    }


def _sides(found: BisectResult) -> tuple[Sighting, Sighting]:
    last, first = found.bisection.bounds()
    return found.bisection.sightings[last], found.bisection.sightings[first]


def _change(found: BisectResult) -> str:
    before, after = (sighting.cell for sighting in _sides(found))
    if before.failed == after.failed:
        return "change"
    return "regression" if after.failed else "fix"


def _paragraphs(found: BisectResult) -> Iterator[str]:
    search, row, (before, after) = found.bisection, found.target.row, _sides(found)
    last, first = search.bounds()
    failed, version = (after, first) if after.cell.failed else (before, last)
    when = f"in {first}" if found.verdict == "found" else f"after {last}, by {first}"
    yield f"### {_change(found).capitalize()} in {found.package} {when}: {code(row.case)}"
    yield (
        f"Against PyTorch on the CPU, the case below gives **{before.cell.how}** with "
        f"{found.package} {last} and **{after.cell.how}** with {first}. Both got the "
        f"same inputs and weights. Evaluations of each: {len(after.cells)}."
    )
    yield fenced("\n".join(_failure(failed)), "text")
    yield "\n".join(_table(found))
    if source := _source(found):
        yield fenced(source, "python")
    yield "\n".join(_facts(found, failed))
    yield "To repeat the search with runparity:"
    yield fenced(_command(found, "bisect", found.selector, *_search_words(found)), "sh")
    if found.is_main and failed.environment.version and not found.search.find_links:
        yield "To write a script that needs only torch and the toolchain:"
        yield fenced(_command(found, "repro", f"{found.selector}@{version}"), "sh")


def _failure(sighting: Sighting) -> Iterator[str]:
    cell = sighting.cell
    yield from (cell.message or cell.status).splitlines()[:_MAX_MESSAGE_LINES]
    if (vector := cell.worst_vector) and (element := vector.worst):
        yield f"vector {vector.name!r}, output {vector.output or 0}, index {element.index}"
        yield f"expected  {element.expected!r}\nactual    {element.actual!r}"


def _table(found: BisectResult) -> Iterator[str]:
    yield f"| {found.package} | Outcome |\n|---|---|"
    for version, sighting in sorted(found.bisection.sightings.items()):
        if found.bisection.side(version) == "skipped":
            outcome = "not judged: " + code(" ".join(str(sighting).split())).replace("|", "\\|")
        else:
            outcome = str(sighting.cell.how)
        yield f"| {version} | {outcome} |"


def _facts(found: BisectResult, failed: Sighting) -> Iterator[str]:
    cell, environment = failed.cell, failed.environment
    before, after = (sighting.environment.versions for sighting in _sides(found))
    others = [name for name in after | before if canonicalize_name(name) != found.package]
    moved = [name for name in others if before.get(name) != after.get(name)]
    changes = (
        f"{n} {before.get(n, 'as installed')} to {after.get(n, 'as installed')}" for n in moved
    )
    recipe = f", recipe {cell.recipe}" if cell.recipe else ""
    facts = {
        "Operators": ", ".join(map(code, cell.ops)),
        "Runner": f"{cell.runner}{recipe}, {cell.execution} execution, dtype {cell.dtype}",
        "Settings": ", ".join(code(f"{k}={v}") for k, v in environment.details.items()),
        "Changed with it": ", ".join(changes),
        "The same on both sides": ", ".join(f"{n} {after[n]}" for n in others if n not in moved),
        "Hardware": ", ".join(v for v in environment.hardware.values() if isinstance(v, str)),
    }
    yield from (f"- {name}: {value}" for name, value in facts.items() if value)


def _source(found: BisectResult) -> str:
    row = found.target.row
    try:
        source = textwrap.dedent(inspect.getsource(row.definition.function)).strip()
    except (OSError, TypeError):
        return ""
    arguments = dict(row.definition.params[row.label])
    return f"# Called with {arguments}\n{source}" if arguments else source


def _search_words(found: BisectResult) -> Iterator[str]:
    yield from ("--old", str(found.bisection.old), "--new", str(found.bisection.new))
    yield from ("--package", found.package) if found.search.package else ()
    yield from (word for link in found.search.find_links for word in ("--find-links", link))
    yield from ["--pre"] if found.search.pre else []


def _command(found: BisectResult, verb: str, runner: str, *more: str) -> str:
    row, artifact = found.target.row, split_artifact(found.target.options.runner[0])[1]
    runner += f"={artifact}" if artifact else ""
    words = ["runparity", verb, row.source, "--case", row.case, "--dtype", row.dtype]
    return shlex.join([*words, "--runner", runner, *more, *found.target.judging_words()])
