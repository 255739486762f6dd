"""The answer of `runparity coverage`, for a terminal."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.text import Text

from runparity._base.text import columns, counted, line, printable
from runparity._coverage import defects
from runparity._coverage.links import Link
from runparity._coverage.report import NOT_RUN, Report
from runparity._coverage.verdicts import JUDGED, RUNTIME_FAILURES, Verdict

_MAX_NAMED = 3
# A pass with one of these did not come the way that the runner tries first.
_DETOURS = {"fallback", "retried"}
_LEGEND = {
    "/": "P/N: of the N cells of these cases that have a verdict, P passed",
    "known": "N known: the baseline expects N cells of these cases to fail",
    "inconclusive": "inconclusive: cases ran, but a wrong answer would have passed too",
    "partly": "partly run: no case of one of the kernel's parts has a verdict",
    "!": "!: a case fails that holds no other operator",
    "~": "~: every pass was a fallback from the delegate, or needed another recipe",
}


def as_lines(report: Report, *, every_case: bool) -> Iterator[Text]:
    links = [link for link in report.links if link.operator.parts]
    covered = [link for link in links if link.rows]
    calls = sum(link.operator.calls for link in report.links)
    size = f"{counted(len(report.links), 'operator')} in {counted(calls, 'call')}"
    yield line(f"{report.file}: {report.dialect}, {size}", "bold")
    yield from map(line, report.notes)
    if report.outlook and not every_case:
        yield from (Text(), *defects.as_lines(report.outlook))
    # Without a run, the defects say what these lines would.
    for link in covered if every_case or report.runs or not report.outlook else ():
        yield from [Text()] if every_case or link is covered[0] else []
        yield from _every_case(report, link) if every_case else _narrowest_cases(report, link)
    if covered:
        yield from (Text(), *_table(report, covered))
    if bookkeeping := [link for link in report.links if not link.operator.parts]:
        listed = ", ".join(f"{b.operator.name} {b.operator.calls:,}" for b in bookkeeping)
        yield from (Text(), line(f"Bookkeeping, which needs no case: {listed}", "dim"))
    if uncovered := [link for link in links if link.uncovered]:
        yield from (Text(), Text("Nothing covers:", "bold red"))
        yield from columns([_uncovered(link) for link in uncovered])
    yield Text()
    yield Text(
        f"Cases cover {len(links) - len(uncovered)} of {counted(len(links), 'operator')}.", "bold"
    )
    yield line(_provenance(report))


def _table(report: Report, links: list[Link]) -> Iterator[Text]:
    runners = report.verdicts.runners
    scores = [[_score(report, link, runner) for runner in runners] for link in links]
    table: list[list[Text | str]] = [
        [line(name, "bold") for name in ("OPERATOR", "COUNT", "CASES", *runners)]
    ]
    if any(labels := [how.replace("native", "") for how in runners.values()]):
        table.append(["", "", "", *(Text(label, "dim") for label in labels)])
    for link, row in zip(links, scores, strict=True):
        table.append([link.operator.name, _calls(link), f"{len(_cases(link.rows)):,}", *row])
    yield from columns(table)
    shown = "".join(score.plain for row in scores for score in row)
    yield from (Text(meaning, "dim") for sign, meaning in _LEGEND.items() if sign in shown)


def _score(report: Report, link: Link, runner: str) -> Text:
    cells = report.cells(link, runner)
    failed = [row for row, verdict in cells.items() if verdict.status in RUNTIME_FAILURES]
    passed = [verdict for verdict in cells.values() if verdict.status == "pass"]
    if not (failed or passed):
        if any(verdict.status == "inconclusive" for verdict in cells.values()):
            return Text("inconclusive", "dim")
        is_compiled = any(verdict.status == "compiled" for verdict in cells.values())
        return Text("only compiled" if is_compiled else NOT_RUN, "dim")
    if not failed and report.parts_not_run(link, runner):
        return Text("partly run", "dim")
    is_alone = any(link.rows[row] == 1 for row in failed)
    is_detour = bool(passed) and all(_DETOURS.intersection(each.marks) for each in passed)
    figure = f"{len(passed)}/{len(passed) + len(failed)}"
    figure = figure if report.verdicts.from_runs else f"{len(failed)} known"
    style = "red" if is_alone else "yellow" if failed or is_detour else "green"
    return Text(f"{figure} {'!' * is_alone}{'~' * is_detour}".strip(), style)


def _narrowest_cases(report: Report, link: Link) -> Iterator[Text]:
    """Failures are named where the operator has least company, since those may be its own."""
    yield line(link.operator.name, "bold").append(
        printable(f": {_some(_cases(link.rows))}"), "not bold"
    )
    least = min(link.rows.values())
    company = f", beside {counted(least - 1, 'other operator')}" if least > 1 else ""
    known = "" if report.verdicts.from_runs else "known "
    for runner in report.verdicts.runners:
        failing = defaultdict(list)
        for row, verdict in report.cells(link, runner).items():
            if link.rows[row] == least and verdict.status in RUNTIME_FAILURES:
                failing[verdict.status].append(row)
        for status, rows in failing.items():
            yield line(f"  {runner}: {known}{status} in {_some(rows)}{company}", "yellow")


def _every_case(report: Report, link: Link) -> list[Text]:
    def word(verdict: Verdict | None) -> Text:
        if verdict is None:
            return Text(NOT_RUN, "dim")
        marks = f" ({', '.join(verdict.marks)})" if verdict.marks else ""
        known = "" if report.verdicts.from_runs else "known "
        style = (
            "green" if verdict.status == "pass" else "red" if verdict.status in JUDGED else "dim"
        )
        return Text(f"{known}{verdict.status}{marks}", style)

    runners, cells = report.verdicts.runners, report.verdicts.cells
    heading = [line(name, "bold") for name in (link.operator.name, "OTHER OPERATORS", *runners)]
    rows: list[list[Text | str]] = [
        [row, str(size - 1), *(word(cells.get(row, {}).get(runner)) for runner in runners)]
        for row, size in link.rows.items()
    ]
    return columns([heading, *rows])


def _uncovered(link: Link) -> list[str]:
    remark = f"no case for its {', '.join(link.uncovered)}" if link.rows else ""
    return [f"  {link.operator.name}", _calls(link), remark]


def _provenance(report: Report) -> str:
    if report.verdicts.from_runs:
        return (
            f"The verdicts are those of {', '.join(report.runs)}. They hold for the cases' shapes "
            "and values: `runparity check` runs your own."
        )
    suites = sorted({row.partition("/")[0] for link in report.links for row in link.rows})
    command = shlex.join(["runparity", "run", *(suites or ["ops"]), "--out", "RUN"])
    return (
        "There are no verdicts without --run, only the failures that the baselines know. "
        f"For verdicts: {command}"
    )


def _cases(rows: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(row.rpartition("-")[0] for row in rows))


def _calls(link: Link) -> str:
    return f"{link.operator.calls:,}" if link.operator.calls else "not called"


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
