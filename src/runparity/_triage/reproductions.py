"""The work of `reduce` and `repro`: search, write the file, and check what was written."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from runparity._base.errors import UsageError
from runparity._base.text import counted
from runparity._cases.suites import find_rows
from runparity._graph.literals import Literals
from runparity._jobs import job_for
from runparity._runs.public import without_places
from runparity._triage.answers import Answer
from runparity._triage.candidates import Candidate, last_confirmed
from runparity._triage.case_file import case_file, failure_comments
from runparity._triage.inquiry import GraphTrial, Inquiry
from runparity._triage.reduce import drawn, reduce, size_of
from runparity._triage.runner_calls import CANNOT_TELL
from runparity._triage.script import Check, check_script, write_script
from runparity._triage.sharing import Values, values_of

NEEDS_REAL_VALUES = (
    "The failure did not come with drawn values, so a file that shows it would hold some of your "
    "own weights or samples. None was written."
)
_FEW_OPERATORS = 10
_FEW_BYTES = 100_000
VALUES_IN_WORDS: dict[Values, list[str]] = {
    "drawn": ["Its values are drawn at random: it holds none of your weights or samples."],
    "real": ["It holds your own weights and samples, or values computed from them."],
    "shipped": [],
}

Writer = Callable[[Inquiry, Path, GraphTrial], Candidate]


def write_reduced(inquiry: Inquiry, out: Path, seconds: float, real_values: bool) -> Answer:
    if inquiry.spec.artifact:
        raise UsageError(
            "a file cannot be reduced to a case. `runparity repro` cuts a piece of it."
        )
    found, facts, lines = _deliver(inquiry, out, seconds, real_values, _tried_case)
    if found and found.check.reproduces:
        words = ["runparity", "run", str(out), "--runner", inquiry.spec.selector]
        lines.append(f"It fails the same way: {shlex.join(words + inquiry.target.judging_words())}")
    elif found:
        lines.append(f"But {found.check.last_words}. The file is marked as unconfirmed.")
    return Answer(facts, lines, int(not facts["reproduces"]))


def write_repro(inquiry: Inquiry, out: Path, seconds: float, real_values: bool) -> Answer:
    found, facts, lines = _deliver(inquiry, out, seconds, real_values, tried_script)
    if found is None:
        return Answer(facts, lines, 1)
    check = found.check
    if check.reproduces:
        outcome = "it shows the failure"
    elif check.exit_status == CANNOT_TELL:
        outcome = "it cannot tell, and is marked as unconfirmed"
    else:
        outcome = "it does NOT show the failure, and is marked as unconfirmed. Do not file it"
    lines += [f"Run here, {outcome} (exit status {check.exit_status}):", f"  {check.last_words}"]
    return Answer(facts | check._asdict(), lines, int(not check.reproduces))


def choose(
    inquiry: Inquiry, out: Path, trials: Sequence[GraphTrial], hides_values: bool, writer: Writer
) -> Candidate | None:
    """What to write of a reduction's trials. None if that would give the case's values away."""

    def tried(trial: GraphTrial) -> Candidate | None:
        fit = drawn(inquiry, trial) if hides_values else trial
        return writer(inquiry, out, fit) if fit else None

    smallest = tried(trials[-1])
    return smallest and last_confirmed(smallest, trials[:-1], tried)


def tried_script(inquiry: Inquiry, out: Path, trial: GraphTrial) -> Candidate:
    literals = Literals(out)
    text, runner = write_script(inquiry, trial, literals)
    candidate = Candidate(trial, literals, text, facts={"standalone": runner is None})
    candidate.lines = ["It needs only torch and the toolchain."]
    if runner:
        folders = [f for f in runner.folders if Path(f) != out.resolve().parent]
        candidate.lines = ["It needs the runner, and runparity."]
        candidate.lines += [f"Put {folder} on PYTHONPATH." for folder in folders]
        candidate.lines += [f"Set {name} to {content}." for name, content in runner.needs.items()]
    candidate.write()
    inquiry.progress(f"Running {out}")
    candidate.check = check_script(out, inquiry, runner)
    return candidate


def case_text(inquiry: Inquiry, trial: GraphTrial, literals: Literals) -> str:
    comments = failure_comments(trial.cell, inquiry.outcome.environment)
    return case_file(trial.graph, literals, inquiry.subject, inquiry.cell, comments)


def _tried_case(inquiry: Inquiry, out: Path, trial: GraphTrial) -> Candidate:
    literals = Literals(out)
    text = case_text(inquiry, trial, literals)
    # A copy, since a file is imported only once, and never as part of a folder's suite.
    (row,), _ = find_rows([str(literals.write(text, inquiry.pool.make_folder())[0])])
    cell = inquiry.engine.evaluate(job_for(row), inquiry.spec).cell
    words = f"read back, it is {cell.how}, so the failure may be flaky"
    check = Check(None, inquiry.fails_alike(cell), words)
    return Candidate(trial, literals, text, check, {"case": row.case})


def _deliver(
    inquiry: Inquiry, out: Path, seconds: float, real_values: bool, writer: Writer
) -> tuple[Candidate | None, dict[str, Any], list[str]]:
    if out.resolve() == Path(inquiry.target.row.module).resolve():
        raise UsageError(f"--out {out} is the case's own file. Choose another.")
    values = values_of(inquiry.target.row)
    values = "drawn" if values == "real" and not real_values else values
    trials, is_finished = reduce(inquiry, seconds, values == "drawn")
    found = choose(inquiry, out, trials, values == "drawn", writer)
    trial = found.trial if found else trials[-1]
    facts, lines = _summary(inquiry, trial)
    if seconds and not is_finished:
        lines.append(f"The {seconds:g} s ran out. A larger --time-budget may leave less.")
    facts |= {"finished": is_finished, "out": None, "files": [], "reproduces": False}
    if found is None:
        lines += [NEEDS_REAL_VALUES, "To write it with them, add --real-values."]
        return None, facts, lines
    files = found.write()
    if found.is_fallback:
        lines.append("A smaller one failed too, but its file did not show that.")
    lines += [f"Wrote {' and '.join(map(str, files))}.", *VALUES_IN_WORDS[values], *found.lines]
    facts |= {"out": str(out), "files": [*map(str, files)], "values": values, **found.facts}
    facts |= {"reproduces": found.check.reproduces, "unconfirmed": found.doubt or None}
    return found, facts, lines + _size_warning(trial, files)


def _summary(inquiry: Inquiry, trial: GraphTrial) -> tuple[dict[str, Any], list[str]]:
    before, after = size_of(inquiry.forms[-1]), size_of(trial.graph)
    ops = [step.op for step in trial.graph.operators]

    def size(figures: dict[str, int]) -> str:
        operators = counted(figures["operators"], "operator")
        return f"{operators} on {counted(figures['elements'], 'element')}"

    lines = [f"From {size(before)} to {size(after)}, in {counted(inquiry.trials, 'trial')}:"]
    lines.append("  " + ", ".join(list(dict.fromkeys(ops))[:12]))
    lines.append("  " + trial.cell.message.partition("\n")[0])
    message = without_places(trial.cell.message, inquiry.outcome.environment)
    return {"before": before, "after": after, "ops": ops, "reduced_message": message}, lines


def _size_warning(trial: GraphTrial, files: Sequence[Path]) -> list[str]:
    count, size = len(trial.graph.operators), sum(file.stat().st_size for file in files)
    if count <= _FEW_OPERATORS and size <= _FEW_BYTES:
        return []
    return [
        f"This is still large for a bug report: {counted(count, 'operator')} in {size:,} bytes. "
        "`runparity explain` may show which part to try by itself."
    ]
