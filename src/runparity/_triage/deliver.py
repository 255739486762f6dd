"""The work of `reduce` and `repro`: search, write the file, and check what was written."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runparity._base.errors import UsageError
from runparity._base.text import counted
from runparity._cases.suites import find_rows
from runparity._engine.job import Job
from runparity._graph.literals import Literals
from runparity._triage.answers import Answer
from runparity._triage.case_file import case_file
from runparity._triage.inquiry import Inquiry, Trial
from runparity._triage.reduce import reduce, size_of
from runparity._triage.script import CANNOT_TELL, check_script, write_script

_FEW_OPERATORS = 10
_FEW_BYTES = 100_000


def write_reduced(inquiry: Inquiry, out: Path, seconds: float) -> Answer:
    trial, facts, lines = _shrink(inquiry, out, seconds)
    literals = Literals(out)
    text = case_file(trial.graph, literals, inquiry.subject, inquiry.cell, trial.cell)
    files = literals.write(text)
    # A copy, since a file is imported only once, and never as part of a folder's suite.
    folder = inquiry.pool.make_folder()
    (row,), _ = find_rows([str(literals.write(text, folder)[0])])
    cell = inquiry.engine.evaluate(Job.of(row), inquiry.spec).cell
    is_same = inquiry.fails_alike(cell)
    lines.append(f"Wrote {' and '.join(map(str, files))}.")
    lines += _size_warning(trial, files)
    if is_same:
        words = ["runparity", "run", str(out), "--runner", inquiry.spec.selector]
        words += inquiry.target.judging_words()
        lines.append(f"It fails the same way: {shlex.join(words)}")
    else:
        lines.append(f"But read back, it is {cell.how}: the failure may be flaky.")
    facts |= {"files": [*map(str, files)], "case": row.case, "reproduces": is_same}
    return Answer(facts, lines, int(not is_same))


def write_repro(inquiry: Inquiry, out: Path, seconds: float) -> Answer:
    trial, facts, lines = _shrink(inquiry, out, seconds)
    literals = Literals(out)
    script = write_script(inquiry, trial, literals)
    files = literals.write(script.text)
    inquiry.progress(f"Running {out}")
    check = check_script(out, inquiry)
    needs = "only torch and the toolchain" if script.is_standalone else "the runner, and runparity"
    lines.append(f"Wrote {' and '.join(map(str, files))}. It needs {needs}.")
    lines += _size_warning(trial, files)
    if check.reproduces:
        outcome = "it shows the failure"
    elif check.exit_status == CANNOT_TELL:
        outcome = "it cannot tell"
    else:
        outcome = "it does NOT show the failure, so do not file it as it is"
    lines += [f"Run here, {outcome} (exit status {check.exit_status}):", f"  {check.last_words}"]
    facts |= {"files": [*map(str, files)], "standalone": script.is_standalone, **check._asdict()}
    return Answer(facts, lines, int(not check.reproduces))


def _shrink(inquiry: Inquiry, out: Path, seconds: float) -> tuple[Trial, dict[str, Any], list[str]]:
    if out.resolve() == Path(inquiry.target.row.module).resolve():
        raise UsageError(f"--out {out} is the case's own file. Choose another.")
    trial, is_finished = reduce(inquiry, seconds)
    before, after = size_of(inquiry.forms[-1]), size_of(trial.graph)
    ops = [step.op for step in trial.graph.operators]

    def size(figures: dict[str, int]) -> str:
        operators = counted(figures["operators"], "operator")
        return f"{operators} on {counted(figures['elements'], 'element')}"

    lines = [f"From {size(before)} to {size(after)}, in {counted(inquiry.trials, 'trial')}:"]
    lines.append("  " + ", ".join(list(dict.fromkeys(ops))[:12]))
    lines.append("  " + trial.cell.message.partition("\n")[0])
    if seconds and not is_finished:
        lines.append(f"The {seconds:g} s ran out. A larger --time-budget may leave less.")
    facts = {"out": str(out), "before": before, "after": after, "ops": ops, "finished": is_finished}
    facts |= {"reduced_message": trial.cell.message}
    return trial, facts, lines


def _size_warning(trial: Trial, files: Sequence[Path]) -> list[str]:
    count, size = len(trial.graph.operators), sum(file.stat().st_size for file in files)
    if count <= _FEW_OPERATORS and size <= _FEW_BYTES:
        return []
    return [
        f"This is still large for a bug report: {counted(count, 'operator')} in {size:,} bytes. "
        "`runparity explain` may show which part to try by itself."
    ]
