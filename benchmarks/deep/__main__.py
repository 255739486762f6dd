"""Prints the counts in docs/deep-models.md: python -m benchmarks.deep [MODEL[:FORM]]..."""

import sys
import warnings
from collections import Counter

from . import first_variants, second_variants
from .models import MODELS
from .score import trials

AUTHORS = {"first": first_variants.VARIANTS, "second": second_variants.VARIANTS}


def main(chosen: list[str]) -> None:
    warnings.simplefilter("ignore")
    totals: Counter[tuple[str, str, str]] = Counter()
    every = [variant for variants in AUTHORS.values() for variant in variants]
    for model, form in ((each, form) for each in MODELS for form in each.forms):
        if chosen and {model.name, f"{model.name}:{form}"}.isdisjoint(chosen):
            continue
        for trial in trials(model, form, every):
            if trial.changes_nothing and not trial.variant.is_honest:
                continue
            author = next(name for name, own in AUTHORS.items() if trial.variant in own)
            kind = "honest" if trial.variant.is_honest else "faulty"
            kind = "too small" if trial.is_too_small else kind
            totals[author, kind, "runs"] += 1
            for mode, cell in (("default", trial.default), ("--layers", trial.layers)):
                totals[author, kind, f"{mode}: {cell.status}"] += 1
            verdict = kind if trial.is_right else "WRONG"
            found = f"{trial.default.status}, with --layers {trial.layers.status}"
            print(verdict, trial.label, found, trial.layers.message[:200], sep="\t", flush=True)
    for key, count in sorted(totals.items()):
        print(*key, count, sep="\t")


main(sys.argv[1:])
