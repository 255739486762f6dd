"""Prints the table in docs/results.md: python -m benchmarks.calibration [SEEDS]"""

import sys
from collections import Counter

from .score import PROBLEMS, trials

METHODS = {
    "runparity": lambda trial: trial.verdict.status != "mismatch",
    "`assert_close` defaults": lambda trial: trial.passes(),
    "atol 0.1, rtol 0.04": lambda trial: trial.passes(atol=0.1, rtol=0.04),
}


def main(seeds=20):
    runs, errors, surprises, inconclusive = Counter(), Counter(), {}, 0
    for problem in PROBLEMS:
        for trial in trials(problem, range(seeds)):
            is_honest, verdict = not trial.variant.kinds, trial.verdict
            runs[is_honest] += 1
            inconclusive += verdict.status == "inconclusive"
            for method, accepts in METHODS.items():
                errors[method, is_honest] += accepts(trial) != is_honest
            if verdict.kind not in (trial.variant.kinds or [None]):
                surprises.setdefault(trial.label, []).append(verdict)
    honest = Counter(not variant.kinds for problem in PROBLEMS for variant in problem.variants)
    print(f"{honest[True]} honest variants, {honest[False]} planted faults, {seeds} seeds\n")
    print(f"| Method | False alarms in {runs[True]:,} runs | Misses in {runs[False]:,} runs |")
    print("|---|---|---|")
    for method in METHODS:
        cells = (
            f"{errors[method, h]:,} ({errors[method, h] / runs[h]:.0%})" for h in (True, False)
        )
        print(f"| {method} | {' | '.join(cells)} |")
    print(f"\n{inconclusive} runs are inconclusive, which is a miss if they have a fault.")
    for label, (first, *others) in surprises.items():
        found = f"{first.kind or 'pass'}, {first.allowance_used:.2g} of the allowance"
        print(f"{label}: {1 + len(others)} times {found}. {first.message}")


main(*map(int, sys.argv[1:]))
