"""A graph as a script that needs only torch and the toolchain."""

import math
import os
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import torch

from runparity._api.cases import Previous
from runparity._api.records import Element
from runparity._base.dtypes import spell_dtype
from runparity._base.errors import UsageError
from runparity._graph import source
from runparity._graph.literals import Literals
from runparity._judge.expected import Expected
from runparity._runs.public import without_places
from runparity._triage.case_file import failure_comments
from runparity._triage.inquiry import GraphTrial, Inquiry
from runparity._triage.runner_calls import CANNOT_TELL, RunnerCalls
from runparity._workers.attempt import Failure

GONE = "The defect is gone."
FOUND = "The defect is there."
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_SLIP = re.compile(r"(?:NameError|ImportError|ModuleNotFoundError): (.+)")


class Check(NamedTuple):
    """What the script did here. `last_words` is the last line that it printed."""

    exit_status: int | None
    reproduces: bool
    last_words: str


def write_script(
    inquiry: Inquiry, trial: GraphTrial, literals: Literals
) -> tuple[str, RunnerCalls | None]:
    """Also give the runner that it imports, if it does not call the toolchain itself."""
    graph, cell = trial.graph, trial.cell
    # The bare calls execute on this machine, which would not show a device's defect.
    bare = None if inquiry.spec.device else _bare_calls(inquiry, trial)
    runner = RunnerCalls(inquiry.spec, inquiry.outcome.environment.details)
    described = inquiry.pool.describe(inquiry.spec)
    needs_module, versions = described.needs_module, inquiry.outcome.environment.versions
    build = bare or runner.text(cell.recipe, needs_module=needs_module)
    *example, sample = graph.samples
    worst, calls = cell.worst_vector, source.call_tuples(sample, literals)
    facts: dict[str, Any] = {
        "comments": failure_comments(cell, inquiry.outcome.environment),
        "model": source.model_class(graph, literals),
        "build": _IMPORT.sub("", build).strip(),
        "calls": source.enclosed("[]", calls),
        "first_call": calls[0],
        "is_sequence": len(sample.calls) > 1,
        "feeds_back": any(isinstance(v, Previous) for c in sample.calls for v in c.values()),
        "example": source.call_tuples(example[0], literals)[0] if example else None,
        "dynamic_shapes": source.dynamic_shapes(graph),
        "packages": [name for name in versions if name not in described.from_npm],
        "versions": versions,
        "found": FOUND,
        "gone": GONE,
        "strict": ", strict=True" if cell.strict_export else "",
        "writes_inputs": [i for i, name in enumerate(graph.inputs) if name in graph.written],
        "is_reloaded": inquiry.subject.case.provenance.is_reloaded and not needs_module,
        "is_exported": not (bare and needs_module),
        "overwrites": cell.kind == "overwritten-input",
    }
    if worst and worst.worst and cell.status == "mismatch" and not facts["overwrites"]:
        step, output = worst.step or 0, worst.output or 0
        expected = trial.expected[step][output]
        facts["output"] = step * len(graph.outputs) + output
        if worst.wrong_elements:
            elements = [worst.worst, *worst.samples]
            allowed = [f"{tuple(e.index)}: {_allowed(e, expected)!r}" for e in elements]
            facts["allowed"] = source.enclosed("{}", allowed)
            facts["is_complex"] = expected.eager.is_complex()
        else:
            facts |= _scatter(expected, trial.actual[step][output], literals)
    imports = [f"import {name}\n" for name in ("sys", "torch", *literals.imports(graph))]
    imports += ["import io\n"] if facts["is_reloaded"] else []
    imports += ["from importlib.metadata import distributions\n", *_IMPORT.findall(build)]
    ordered = sorted({*imports}, key=lambda line: (not _is_standard(line), line[0] == "f", line))
    facts["imports"] = ["".join(filter(_is_standard, ordered))]
    facts["imports"].append("".join(line for line in ordered if not _is_standard(line)))
    text = resources.files(__package__).joinpath("script.py.in").read_text(encoding="utf-8")
    template = jinja2.Template(text, trim_blocks=True, lstrip_blocks=True)
    text = template.render(prelude=literals.prelude(), **facts) + "\n"
    return text, None if bare else runner


def check_script(path: Path, inquiry: Inquiry, runner: RunnerCalls | None = None) -> Check:
    """Run it as its reader will, in the runner's environment."""
    spec, status = inquiry.spec, inquiry.cell.status
    folders, variables = (runner.folders, runner.variables) if runner else ([], {})
    paths = [*folders, *spec.path, *filter(None, [os.environ.get("PYTHONPATH")])]
    # Imports and the build come on top of what hangs.
    seconds = inquiry.engine.settings.cell_timeout + 120 * (status != "timeout") + 30
    try:
        done = subprocess.run(
            [spec.python or sys.executable, "-u", os.path.abspath(path)],
            env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join(paths)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Check(None, status == "timeout", f"it was stopped after {seconds:g} s")
    last_line = inquiry.engine.column(spec).secrets.hide(done.stdout.strip().rpartition("\n")[2])
    last_words = without_places(last_line, inquiry.outcome.environment)[:300]
    if status == "mismatch":
        return Check(done.returncode, FOUND in done.stdout, last_words)
    # Any slip in the script exits with 1, so the failure must lie inside the toolchain's calls.
    is_inside = "Building" in done.stdout and done.returncode not in (0, CANNOT_TELL)
    slip = _SLIP.match(last_line[:300])
    is_slip = slip is not None and slip[1] not in inquiry.cell.message
    return Check(done.returncode, is_inside and not is_slip, last_words)


def _bare_calls(inquiry: Inquiry, trial: GraphTrial) -> str | None:
    graph, attempt = trial.graph, inquiry.engine.new_attempt()
    dtypes = {
        spell_dtype(value.dtype)
        for _, step, values in graph.walk(graph.samples[-1])
        for name in (step.reads if step else graph.outputs)
        if isinstance(value := values[name], torch.Tensor)
    }
    worker = inquiry.pool.start(inquiry.spec, False, attempt)
    try:
        notes = [*trial.cell.notes, *filter(None, [trial.cell.kind])]
        facts: dict[str, Any] = {"dtypes": sorted(dtypes), "notes": notes}
        reply = worker.ask(attempt, "bare_calls", recipe=trial.cell.recipe, **facts)
    except Failure as failure:
        raise UsageError(f"runner {inquiry.spec.name}: bare_calls fails: {failure}") from None
    finally:
        worker.kill()
    text: str | None = reply.message["text"]
    return text


def _allowed(element: Element, expected: Expected) -> float:
    """The judge's allowance lies around float64's answer, and the script has only eager's."""
    allowance = 0.0 if math.isnan(element.allowance) else element.allowance
    if expected.exact is None or not expected.exact.is_floating_point():
        return allowance
    own = abs(expected.exact[tuple(element.index)].item() - element.expected)
    error = abs(element.actual - element.expected)
    if math.isinf(allowance) and math.isinf(error):
        return sys.float_info.max
    wide = float(f"{(allowance + own) * 1.005:.3g}")
    return wide if wide < error or (math.isnan(error) and not math.isnan(wide)) else allowance


def _scatter(expected: Expected, actual: torch.Tensor, literals: Literals) -> dict[str, Any]:
    """For errors that are too large only together: a limit between PyTorch's and the runtime's."""
    if expected.exact is not None and expected.noise is not None and not actual.is_complex():
        exact, noise = expected.exact, expected.noise.expand_as(expected.exact)
        own, seen = (
            ((answer.double() - exact) / noise).nan_to_num(0, 0, 0).square().mean().sqrt().item()
            for answer in (expected.eager, actual)
        )
        if seen > 1.2 * own:
            limit = float(f"{(own + seen) / 2:.3g}")
            return {"exact": literals(exact), "noise": literals(noise), "limit": limit}
    raise UsageError(
        "no element is wrong by itself, and the errors are no larger than PyTorch's, so a short "
        "script cannot show the fault. Share the case that `runparity reduce` writes."
    )


def _is_standard(line: str) -> bool:
    return line.split()[1].partition(".")[0] in sys.stdlib_module_names
