"""The verdict on one vector: a pure function of tensors and policy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from runparity._api.cases import Category
from runparity._api.records import Declarations, Element, VectorResult
from runparity._api.vocabulary import KINDS
from runparity._base.dtypes import spell_dtype
from runparity._judge.expected import Expected
from runparity._judge.findings import Finding
from runparity._judge.floats import compare_floats
from runparity._judge.integers import compare_integers
from runparity._judge.policy import Rules


def judge(
    name: str,
    category: Category,
    expected: Sequence[Sequence[Expected]],
    actual: Sequence[Sequence[torch.Tensor]],
    rules: Rules,
    declared: Declarations,
) -> VectorResult:
    """Judge the calls that `actual` holds, which may be fewer than were expected."""
    result = VectorResult(name=name, category=category, status="pass", stage="compare")
    result.calls = len(expected)
    findings: dict[tuple[int, int], Finding] = {}
    for step, (references, answers) in enumerate(zip(expected, actual, strict=False)):
        if fault := _structure_fault(references, answers):
            if not any(finding.kind for finding in findings.values()):
                result.status, result.kind, result.step = "mismatch", "structure", step
                result.output, text = fault
                result.message = _placed(text, result, expected)
                return result
            break
        for output, (reference, answer) in enumerate(zip(references, answers, strict=True)):
            findings[step, output] = compare(reference, answer, rules, category)
    return concluded(result, findings, expected, rules, declared)


def compare(reference: Expected, answer: torch.Tensor, rules: Rules, category: Category) -> Finding:
    """One output, which has the right dtype and shape."""
    answer = answer.detach()
    if reference.runs and reference.step and not answer.is_floating_point():
        # A model's codes are amounts.
        reference, answer = replace(reference, eager=reference.eager.float()), answer.float()
    if answer.is_floating_point() or answer.is_complex():
        finding = compare_floats(reference, answer, rules)
    else:
        is_derived = rules.method == "derived"
        finding = compare_integers(reference if is_derived else Expected(reference.eager), answer)
    if category == "special" and finding.kind == "values" and reference.noise is None:
        # In an index, a mask or an ordering, a mishandled NaN shows as a finite value.
        finding.kind = "special-values"
    return finding


def concluded(
    result: VectorResult,
    findings: dict[tuple[int, int], Finding],
    expected: Sequence[Sequence[Expected]],
    rules: Rules,
    declared: Declarations,
) -> VectorResult:
    """Give a passing result the verdict of its findings, which are by call and output."""
    for (step, output), finding in findings.items():
        reference = expected[step][output]
        result.flat_tolerance |= reference.is_flat and rules.method == "derived"
        result.notes += [*reference.notes, *finding.notes]
    if findings:
        _add_figures(result, list(findings.values()))
        _add_verdict(result, findings, expected)
    if result.status == "pass":
        _require_evidence(result, findings, expected, _looseness(rules, declared))
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _require_evidence(
    result: VectorResult,
    findings: dict[tuple[int, int], Finding],
    expected: Sequence[Sequence[Expected]],
    cause: str,
) -> None:
    result.untested = [place for place, f in findings.items() if f.untested or f.unsure]
    result.blank = [place for place, finding in findings.items() if finding.is_blank]
    if result.untested:
        if any(finding.is_unmeasured for finding in findings.values()):
            result.max_abs_error, result.max_ulps, result.snr_db = math.inf, math.inf, -math.inf
        result.status, result.worst = "inconclusive", None
        result.step, result.output = place = result.untested[0]
        finding = findings[place]
        share = f"{finding.unsure or finding.untested:,} of {finding.elements:,} elements"
        text = f"a wrong answer would pass too: {cause} leaves {share} open"
        if finding.unsure:
            text = (
                f"{share} differ where PyTorch's answer is not the only right one: it overflows "
                "float64, or depends on the signs or bases of a decomposition"
            )
        result.message = _placed(text, result, expected)


def _looseness(rules: Rules, declared: Declarations) -> str:
    if rules.overrides or rules.method == "plain":
        return "the chosen tolerance"
    if declared.flushes_subnormals or declared.compute_dtype:
        return "what the runner declares of its precision"
    return "what rounding may do"


def _structure_fault(
    references: Sequence[Expected], answers: Sequence[torch.Tensor]
) -> tuple[int | None, str] | None:
    if len(references) != len(answers):
        plural = "s" * (len(references) != 1)
        return None, f"expected {len(references)} output{plural}, got {len(answers)}"
    for output, (reference, answer) in enumerate(zip(references, answers, strict=True)):
        if (wanted := _described(reference.eager)) != (got := _described(answer)):
            return output, f"expected {wanted}, got {got}"
    return None


def _described(tensor: object) -> str:
    if not isinstance(tensor, torch.Tensor):
        return type(tensor).__name__
    return f"{spell_dtype(tensor.dtype)}{list(tensor.shape)}"


def _add_figures(result: VectorResult, findings: Sequence[Finding]) -> None:
    result.elements = sum(finding.elements for finding in findings)
    result.wrong_elements = sum(finding.wrong for finding in findings)
    result.max_abs_error = max(finding.max_abs_error for finding in findings)
    result.allowance_used = max(finding.allowance_used for finding in findings)
    if steps := [finding.max_abs_error / finding.step for finding in findings if finding.step]:
        result.max_steps = round(max(steps), 2)
    if result.wrong_elements:
        result.max_finite_error = max(finding.max_finite_error for finding in findings)
    if ulps := [finding.max_ulps for finding in findings if finding.max_ulps is not None]:
        result.max_ulps = max(ulps)
        signal = math.hypot(*(finding.signal for finding in findings))
        noise = math.hypot(*(finding.noise for finding in findings))
        if math.isinf(result.max_abs_error):
            result.snr_db = -math.inf
        elif not noise or not signal:
            result.snr_db = -math.inf if noise else math.inf
        elif math.isfinite(signal) and math.isfinite(noise):
            result.snr_db = 20 * (math.log10(signal) - math.log10(noise))


def _add_verdict(
    result: VectorResult,
    findings: dict[tuple[int, int], Finding],
    expected: Sequence[Sequence[Expected]],
) -> None:
    """Point at the worst output of the first bad call, or at the nearest miss of a pass."""
    failed = [
        (step, KINDS.index(f.kind), output) for (step, output), f in findings.items() if f.kind
    ]
    if failed:
        step, _, output = min(failed)
    else:
        step, output = max(findings, key=lambda place: findings[place].allowance_used)
    finding = findings[step, output]
    if finding.examples:
        result.step, result.output, result.worst = step, output, finding.examples[0]
    if failed:
        result.status, result.kind, result.samples = "mismatch", finding.kind, finding.examples[1:]
        parts = filter(None, (_message(finding), expected[step][output].overflow))
        result.message = _placed("; ".join(parts), result, expected)


def _message(finding: Finding) -> str:
    if not finding.wrong:
        return finding.explanation
    worst = finding.examples[0]
    wanted, got = _spelled(worst)
    text = f"expected {'index ' * finding.is_index}{wanted}, got {got} {worst.place}".rstrip()
    if finding.is_index:
        text += (
            f" (their values are {worst.error:.2g} apart, a tie is within {worst.allowance:.2g})"
        )
    elif finding.kind != "special-values" and finding.step:
        text += f" ({_in_steps(abs(worst.actual - worst.expected) / finding.step, finding.step)})"
    elif finding.kind != "special-values" and worst.allowance:
        text += f" (error {worst.error:.2g}, allowed {worst.allowance:.2g})"
    if finding.elements > 1:
        text += f"; {finding.wrong} of {finding.elements} wrong"
    return f"{text}; {finding.explanation}" if finding.explanation else text


def _in_steps(steps: float, size: float) -> str:
    told = f"{steps:.3g} step{'s' * (f'{steps:.3g}' != '1')}"
    return told if size == 1 else f"{told} of {size:.3g}"


def _spelled(element: Element) -> tuple[str, str]:
    """The two values, with enough digits to tell them apart."""
    if isinstance(element.expected, float):
        for digits in (6, 9):
            wanted, got = f"{element.expected:.{digits}g}", f"{element.actual:.{digits}g}"
            if wanted != got:
                return wanted, got
    return repr(element.expected), repr(element.actual)


def _placed(text: str, result: VectorResult, expected: Sequence[Sequence[Expected]]) -> str:
    places = [f"call {result.step}"] if len(expected) > 1 else []
    if result.output is not None and len(expected[result.step or 0]) > 1:
        places.append(f"output {result.output}")
    return f"{', '.join(places)}: {text}" if places else text
