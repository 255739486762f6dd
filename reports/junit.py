"""junit.xml: a test suite for each runner, a test case for each cell."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from runparity import Cell, Run

from . import _accuracy, _summary
from ._text import one_line, printable

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(run: Run) -> bytes:
    root = Element("testsuites", name="runparity")
    cases: dict[str, list[Element]] = defaultdict(list)
    suspects = set(run.suspect_rows())
    defects = run.defects_by_cell()
    for cell in run.cells:
        defect = [f"defect: {defects[cell.id].label(cell.id)}"] if cell.id in defects else []
        remarks = [*defect, *_remarks(cell, cell.row in suspects)]
        cases[cell.runner].append(_test_case(run, cell, remarks))
    for column in _summary.columns(run):
        _add_suite(root, column.runner, cases[column.runner], column.facts())
    if run.missing_shards or run.is_cut_short:
        name = "all shards" if run.missing_shards else "the whole run"
        missing = Element("testcase", classname="runparity", name=name, time="0")
        SubElement(missing, "error", type="incomplete", message=one_line(_summary.notices(run)[0]))
        _add_suite(root, "runparity", [missing], {})
    for total in ("tests", "failures", "errors"):
        root.set(total, str(sum(int(suite.attrib[total]) for suite in root)))
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _add_suite(root: Element, name: str, cases: list[Element], facts: dict[str, str]) -> None:
    tags = Counter(child.tag for case in cases for child in case)
    suite = SubElement(root, "testsuite", name=printable(name), tests=str(len(cases)))
    suite.attrib |= {attribute: str(tags[tag]) for attribute, tag in _COUNTED.items()}
    suite.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
    if facts:
        properties = SubElement(suite, "properties")
        for fact, value in facts.items():
            SubElement(properties, "property", name=printable(fact), value=printable(value))
    suite.extend(cases)


def _test_case(run: Run, cell: Cell, remarks: list[str]) -> Element:
    case = Element(
        "testcase",
        classname=printable(f"{cell.runner}.{cell.suite}"),
        name=printable(cell.id),
        time=f"{cell.seconds:.3f}",
    )
    if cell.status != "pass" or cell.undecided:
        _add_outcome(case, run, cell)
    if remarks:
        SubElement(case, "system-out").text = printable("\n".join(remarks))
    return case


def _add_outcome(case: Element, run: Run, cell: Cell) -> None:
    summary = ": ".join(filter(None, [_summary.verdict(cell), one_line(cell.message)]))
    if not (cell.unexpected or cell.undecided or cell.status == "incomplete"):
        # As pytest writes an expected failure: CI stays green, and counts no pass.
        SubElement(case, "skipped", message=f"known failure: {summary}" if cell.failed else summary)
        return
    gates = [gate.words for gate in [*cell.missed_gates, *cell.unmeasured_gates]]
    summary = "; ".join([*(words for words in gates if words not in summary), summary])
    tag = "failure" if cell.unexpected else "error"
    parts = [
        cell.message,
        *gates,
        "\n".join(_model_lines(cell)),
        f"Rerun: {run.command(cell)}",
        cell.log_tail,
    ]
    outcome = SubElement(case, tag, type=cell.status, message=summary)
    outcome.text = printable("\n\n".join(filter(None, parts)))


def _remarks(cell: Cell, is_suspect: bool) -> Iterator[str]:
    yield from cell.marks
    if is_suspect:
        yield _summary.SUSPECT
    if cell.recipe:
        yield f"recipe: {cell.recipe}"
    if cell.strict_export:
        yield "exported with strict=True"
    yield from (f"override: {override}" for override in cell.overrides)
    yield from _model_lines(cell)
    yield from cell.notes


def _model_lines(cell: Cell) -> Iterator[str]:
    if (layer := _accuracy.first_wrong_layer(cell)) is not None:
        yield f"first wrong layer: {layer}"
    if (worst := cell.worst_vector) and _accuracy.has_figures(worst):
        named = zip(_accuracy.NAMES, map(_accuracy.decibels, _accuracy.figures(worst)), strict=True)
        figures = ", ".join(f"{name} {figure}" for name, figure in named if figure)
        yield f"accuracy on vector {worst.name}: {figures}"
    if worst and worst.max_steps:
        yield f"largest error in steps: {worst.max_steps:g}"
