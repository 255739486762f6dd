"""What a check of a model comes to: a sentence, the doubts on it, and one table."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from runparity._api.signature import headline
from runparity._api.vocabulary import Status
from runparity._base.sizes import format_size
from runparity._base.text import columns, counted

if TYPE_CHECKING:
    from runparity._api.records import Cell, Environment, Run
    from runparity._api.task_records import Agreement

# The tag of the rows that `check` makes.
OWN_MODEL = "own-model"
COLUMNS = ("model", "file", "runtime", "verdict", "agreement", "latency", "size")
_VERDICTS = {
    "pass": "matches",
    "mismatch": "wrong",
    "inconclusive": "no verdict",
    "unsupported": "refused",
    "compiled": "only compiled",
    "invalid": "no verdict",
    "skipped": "not run",
    "incomplete": "not finished",
}
_MOST_NAMED = 3
# Runners spend up to so long on handing tensors over, which is no time of the runtime's.
_HANDOVER_MS = 0.1


class Line(NamedTuple):
    """One cell in the table. `model` is empty unless the run has several rows."""

    cell: str
    status: Status
    model: str
    file: str
    runtime: str
    verdict: str
    agreement: str
    latency: str
    size: str


class Answer(NamedTuple):
    """`doubts` say what the headline does not prove. `remarks` compare the lines."""

    headline: str
    doubts: list[str]
    lines: list[Line]
    remarks: list[str]

    def table(self) -> list[list[str]]:
        """With its heading first, and without the columns that are empty."""
        shown = [name for name in COLUMNS if any(getattr(line, name) for line in self.lines)]
        return [shown, *([getattr(line, name) for name in shown] for line in self.lines)]

    def __str__(self) -> str:
        table = [line.plain for line in columns(self.table())]
        return "\n".join([self.headline, *self.doubts, "", *table, *self.remarks])

    def as_html(self) -> str:
        def tags(tag: str, texts: Sequence[str]) -> str:
            style = ' style="text-align: left"'
            return "".join(f"<{tag}{style}>{html.escape(text)}</{tag}>" for text in texts)

        heading, *rows = self.table()
        body = "".join(f"<tr>{tags('td', row)}</tr>" for row in rows)
        table = f"<table><thead><tr>{tags('th', heading)}</tr></thead><tbody>{body}</tbody></table>"
        opening = f"<p><b>{html.escape(self.headline)}</b></p>{tags('p', self.doubts)}"
        return f"<div>{opening}{table}{tags('p', self.remarks)}</div>"


def answer_of(run: Run) -> Answer:
    # A file is run only with its own part of the model.
    ran = {cell.runner for cell in run.cells if cell.status != "skipped"}
    cells = [cell for cell in run.cells if cell.status != "skipped" or cell.runner not in ran]
    has_rows = len({cell.row for cell in cells}) > 1
    lines = [_line(cell, run.environment_of(cell), has_rows) for cell in cells]
    names = [_name(line, lines) for line in lines]
    doubts: dict[str, list[str]] = defaultdict(list)
    for cell, name in zip(cells, names, strict=True):
        for doubt in _doubts(cell, run.environment_of(cell)):
            doubts[doubt].append(name)
    told = [
        _sentence(doubt) if len(whose) == len(cells) else f"{_listed(whose)}: {doubt}."
        for doubt, whose in doubts.items()
    ]
    return Answer(_headline(cells, names), told, lines, list(_same_bits(cells, lines)))


def finding(cell: Cell, name: str) -> str:
    """One cell's verdict, as a sentence about `name`."""
    samples, reason = cell.samples, headline(cell.message).rstrip(".")
    if cell.status == "pass":
        further = len(cell.vectors) - len(samples)
        also = f", and at {counted(further, 'further size')}" if further else ""
        written = [vector.generation for vector in samples if vector.generation]
        if written and all(each.parts_at is None for each in written):
            also += f", and writes the same {counted(sum(w.tokens for w in written), 'token')}"
        if cell.quantised and cell.unmeasured_gates:
            return f"there is no verdict on {name}: it is quantised, and a gate was not measured"
        if cell.quantised and cell.gates:
            return f"{name} meets {_listed(cell.gates)} on {counted(len(samples), 'sample')}"
        return f"{name} matches PyTorch on {_all(len(samples))}{also}"
    if cell.kind == "requirement":
        return f"{name} is not near enough: {cell.missed_gates[0].words}"
    if cell.status == "mismatch":
        return f"{name} {_wrong(cell)}"
    if cell.status == "inconclusive" and cell.quantised:
        return f"{name} is quantised, and no gate says how near to PyTorch it must be"
    if cell.failed and cell.status != "invalid":
        verb = {"unsupported": "refuses the model", "crash": "crashes", "timeout": "takes too long"}
        return f"{name} {verb.get(cell.status, 'fails')}, at the stage {cell.stage}: {reason}"
    return f"there is no verdict on {name}: {reason}"


def cause_of(run: Run, cell: Cell) -> tuple[str, str]:
    if not cell.failed or cell.status == "invalid":
        return "", ""
    faults = dict.fromkeys(vector.hypothesis for vector in cell.vectors if vector.hypothesis)
    said = [f"Cause: {fault}." for fault in faults]
    defect = next((each for each in run.defects if cell.id in each.cells), None)
    if defect and not defect.is_new:
        verb = "may be" if defect.is_guess or cell.id in defect.guessed else "is"
        said.append(f"This {verb} a known defect: {defect.title} ({defect.id}).")
        said += [f"Release {defect.fixed_in} fixes it."] if defect.fixed_in else []
    # A missed gate, a refusal and a wrong shape say their own cause.
    if said or cell.kind in ("requirement", "structure") or cell.status == "unsupported":
        return " ".join(said), ""
    unknown = "The cause is not known yet."
    if not run.can_triage(cell, "explain"):
        cure = "check the model on this runtime without the file. If that passes, suspect the file"
        return f"{unknown} To narrow it down, {cure}.", ""
    if cell.inside and any(layer.status == "mismatch" for layer in cell.layers):
        return (
            ("To see the file's own nodes:", run.command(cell, "explain"))
            if cell.source
            else ("", "")
        )
    if not cell.source:
        return f"{unknown} To find it, check FILE.py:function, and run runparity explain.", ""
    return f"{unknown} To find it:", run.command(cell, "explain")


def _wrong(cell: Cell) -> str:
    wrong = [vector for vector in cell.vectors if vector.status == "mismatch"]
    count, total = sum(not vector.is_further for vector in wrong), len(cell.samples)
    where = f"on {_all(total)}" if count == total else f"on {count:,} of {total:,} samples"
    text = f"is wrong {where}" if count else f"is wrong at the size {wrong[0].shapes}"
    if cell.kind == "structure":
        return f"gives outputs of another form: {cell.message}"
    if cause := next(filter(None, (vector.hypothesis for vector in cell.vectors)), ""):
        return f"{text}: {cause}"
    layers = [layer.name or "the model" for layer in cell.layers if layer.status == "mismatch"]
    if layers and all(vector.by_parts for vector in wrong):
        return f"is wrong in {_listed(layers)}"
    return f"{text}; it begins in {layers[0]}" if layers else text


def _headline(cells: Sequence[Cell], names: Sequence[str]) -> str:
    if len(cells) == 1:
        return _sentence(finding(cells[0], names[0]), names)
    good = [
        (c, n) for c, n in zip(cells, names, strict=True) if c.status == "pass" and not c.undecided
    ]
    bad = [finding(c, n) for c, n in zip(cells, names, strict=True) if (c, n) not in good]
    parts = []
    if good:
        verb = "pass" if any(cell.quantised for cell, _ in good) else "match PyTorch"
        count = (
            f"{len(good)} of {len(cells)}"
            if bad
            else "both"
            if len(good) == 2
            else f"all {len(good)}"
        )
        opening = f"{count} {verb} on {_all(min(len(cell.samples) for cell, _ in good))}"
        parts.append(finding(*good[0]) if len(good) == 1 else opening + _fastest(good))
    parts += bad[:_MOST_NAMED]
    parts += [f"{len(bad) - _MOST_NAMED} more do not pass"] if bad[_MOST_NAMED:] else []
    return " ".join(_sentence(part, names) for part in parts)


def _fastest(good: Sequence[tuple[Cell, str]]) -> str:
    """Those whose quartiles overlap are as fast as each other."""
    timed = [(c.cost.latency_spread_ms, n) for c, n in good if c.cost and c.cost.latency_spread_ms]
    if len(timed) < 2 or len({cell.row for cell, _ in good}) > 1:
        return ""
    best = min(high for (_, high), _ in timed) + _HANDOVER_MS
    fastest = [name for (low, _), name in timed if low <= best]
    if len(fastest) == len(timed):
        return ", and are about as fast as each other here"
    return f"; {_listed(fastest)} {'are' if fastest[1:] else 'is'} the fastest here"


def _doubts(cell: Cell, environment: Environment) -> Iterator[str]:
    yield from (gate.words for gate in cell.unmeasured_gates)
    yield from cell.caveats
    narrow = environment.declarations.compute_dtype
    if narrow and not (cell.quantised or any(narrow in caveat for caveat in cell.caveats)):
        yield f"it computes in {narrow}, and is judged so"
    if cell.status not in ("pass", "inconclusive"):
        return
    yield from cell.doubts
    if cell.quantised and not (cell.inside and cell.inside.paired * 2 >= cell.inside.total):
        yield "most of its layers were not judged, so a fault may hide in the noise of quantising"
    unjudged = (layer for layer in cell.layers if layer.status == "inconclusive")
    if odd := [layer.name for layer in unjudged if (layer.allowance_used or 0) > 1]:
        yield f"it may be wrong in {_listed(odd)}, which differs but could not be judged"
    if cell.execution != "native":
        yield f"it was {cell.execution}, and not run on the real target"
    if cell.fallback:
        yield "the delegate took none of the graph, so other kernels ran"
    if cell.flaky:
        yield "repeats gave different answers"
    yield from (f"the tolerance was overridden: {override}" for override in cell.overrides)
    if cell.status == "pass" and (open_ := [v for v in cell.vectors if v.status == "inconclusive"]):
        yield f"on {counted(len(open_), 'sample')}, a wrong answer would have passed too"


def _same_bits(cells: Sequence[Cell], lines: Sequence[Line]) -> Iterator[str]:
    releases = defaultdict(list)
    for cell, line in zip(cells, lines, strict=True):
        if cell.outputs_digest:
            key = cell.row, line.runtime.partition(" ")[0], line.file
            releases[key].append((line.runtime.partition(" ")[2], cell.outputs_digest))
    for (_, runner, file), found in releases.items():
        groups = defaultdict(list)
        for version, digest in found:
            groups[digest].append(version)
        on = f" on {file}" if file else ""
        if found[1:] and len(groups) == 1:
            yield f"{runner} {_listed([v for v, _ in found])} give the same bits{on}."
        elif found[1:]:
            apart = " against ".join(map(_listed, groups.values()))
            yield f"{runner} gives other bits{on} in other releases: {apart}."


def _line(cell: Cell, environment: Environment, has_rows: bool) -> Line:
    runner, _, label = cell.runner.partition("+") if environment.artifact else (cell.runner, "", "")
    name = PurePath(environment.artifact[0].path).name if environment.artifact else ""
    runtime = f"{runner.partition('@')[0]} {environment.version}".strip()
    verdict = _VERDICTS.get(cell.status, cell.status)
    if cell.kind == "requirement" or (cell.status == "pass" and cell.quantised and cell.gates):
        verdict = "misses a gate" if cell.missed_gates else "meets its gates"
        verdict = "no verdict" if cell.undecided else verdict
    verdict += ", as known" if cell.baseline == "known" else ""
    verdict += "" if cell.execution == "native" else f" ({cell.execution})"
    cost, model = cell.cost, cell.row.partition("/")[2] if has_rows else ""
    latency = f"{cost.spell_latency()} ms" if cost and cost.latency_ms else ""
    size = format_size(cost.artifact_bytes) if cost else ""
    file = name if label == name.replace(" ", "_") else label
    return Line(
        cell.id, cell.status, model, file, runtime, verdict, _agreement(cell), latency, size
    )


def _agreement(cell: Cell) -> str:
    """The figure of the task, and one of nearness, each on its worst output."""
    if cell.failed and not any(vector.status == cell.status for vector in cell.samples):
        return ""  # The figures leave out the further sizes, at which it failed.
    figures = [f for f in cell.agreement if f.against == "reference" and f.is_telling]
    worst: dict[str, Agreement] = {}
    for figure in sorted(figures, key=lambda f: f.value, reverse=True):
        worst[figure.name] = figure
    task = next(filter(None, map(worst.get, ("boxes", "top1", "cosine"))), None)
    told = [f"{task.name} {task.spell(task.value)}"] if task else []
    if snr := worst.get("snr"):
        spelled = snr.spell(snr.value)
        told.append("exact" if spelled == "exact" else f"signal to noise {snr.value:.0f} dB")
    return ", ".join(told)


def _name(line: Line, lines: Sequence[Line]) -> str:
    """As little as tells it from the others."""
    runner = line.runtime.partition(" ")[0]
    is_repeated = any(
        o.runtime != line.runtime and o.runtime.partition(" ")[0] == runner for o in lines
    )
    name = line.runtime if is_repeated else runner
    if line.file:
        is_alone = all(other.runtime == line.runtime for other in lines if other.file == line.file)
        return line.file if is_alone else f"{line.file} on {name}"
    return f"{line.model} on {name}" if line.model else name


def _all(count: int) -> str:
    return {1: "the one sample", 2: "both samples"}.get(count, f"all {count:,} samples")


def _listed(words: Sequence[str]) -> str:
    if words[_MOST_NAMED + 1 :]:
        words = [*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _sentence(text: str, names: Sequence[str] = ()) -> str:
    """A name keeps its own spelling."""
    return f"{text if text.startswith(tuple(names)) else text[:1].upper() + text[1:]}."
