"""Prints the counts in docs/results.md."""

import argparse
import os
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from .models import MODELS
from .runner import AUTHORS, VARIANTS
from .score import VariantResult, trials


def results(chosen: list[str]) -> Iterator[VariantResult]:
    for model, form in ((each, form) for each in MODELS for form in each.forms):
        if not chosen or {model.name, f"{model.name}:{form}"}.intersection(chosen):
            yield from trials(model, form, list(VARIANTS.values()))


def main(chosen: list[str], statuses: TextIO) -> None:
    warnings.simplefilter("ignore")
    totals: Counter[tuple[str, str, str]] = Counter()
    for trial in results(chosen):
        found = f"{trial.default.status}, with --layers {trial.layers.status}"
        print(trial.label, found, sep="\t", file=statuses, flush=True)
        if trial.changes_nothing and not trial.variant.is_honest:
            continue
        author = next(name for name, own in AUTHORS.items() if trial.variant in own)
        kind = "honest" if trial.variant.is_honest else "faulty"
        kind = "too small" if trial.is_too_small else kind
        totals[author, kind, "runs"] += 1
        for mode, cell in (("default", trial.default), ("--layers", trial.layers)):
            totals[author, kind, f"{mode}: {cell.status}"] += 1
        verdict = kind if trial.is_right else "WRONG"
        print(verdict, trial.label, found, trial.layers.message[:200], sep="\t", flush=True)
    for key, count in sorted(totals.items()):
        print(*key, count, sep="\t")


parser = argparse.ArgumentParser(prog="python -m benchmarks.deep", description=__doc__)
parser.add_argument("chosen", nargs="*", metavar="MODEL[:FORM]")
parser.add_argument(
    "--statuses",
    default=os.devnull,
    metavar="FILE",
    help="write each trial's label and statuses there, to compare two commits with diff",
)
given = parser.parse_args()
with open(given.statuses, "w", encoding="utf-8") as file:
    main(given.chosen, file)
