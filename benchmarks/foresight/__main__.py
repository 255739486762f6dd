"""Measures which known defects `runparity coverage` lists, against the shipped baselines.

    PYTHONPATH=benchmarks python -m foresight [--graphs FILE] [--details]

A cell is healthy if its suite has a baseline for that runner, with no entry for it. A listing on
it is false, unless it is for edge values, which its inputs may lack, or of another release.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import torch

from runparity._base.plugins import data_folder
from runparity._runs.baselines.reading import parse_baseline
from runparity._runs.defects.catalogue import load_catalogue
from runparity._runs.defects.foresight import prospects, toolchains_of

from .graphs import Graphs

HEALTHY_SUITES = {"models": "parts of production models", "rewrites": "near misses of rewrites"}


def listed(toolchains, calls):
    return {each.defect.id: each for each in prospects(toolchains, calls)}


def baselines():
    """The entries of each suite and runner, by row."""
    for file in sorted((data_folder() / "baselines").glob("*.toml")):
        suite, _, runner = file.stem.partition(".")
        entries = parse_baseline(file.read_text(), file).failures
        yield suite, runner, {entry.cell.removesuffix(f"-{runner}"): entry for entry in entries}


def recall(catalogue, graphs):
    """For each kind of graph that shows a defect: the defect's id, and whether it is listed."""
    found = defaultdict(list)
    defects = {defect.id: (each, defect) for each in catalogue for defect in each.defect}
    for name, (toolchain, defect) in defects.items():
        if defect.row:
            found["its own case"].append(
                (name, name in listed([toolchain], graphs.of_row(defect.row)))
            )
        if defect.example:
            calls = graphs.of_example(defect.example)
            found["its example"].append((name, name in listed([toolchain], calls)))
    for suite, _, entries in baselines():
        for row, entry in entries.items() if suite not in ("sweeps", "contract") else ():
            toolchain, defect = defects.get(name := entry.group.defect, (None, None))
            if defect and row != defect.row:
                is_refusal = any(sign.status == "unsupported" for sign in defect.signs)
                kind = f"other cells that {'are refused' if is_refusal else 'fail'} for it"
                found[kind].append((name, name in listed([toolchain], graphs.of_row(row))))
    return found


def false_listings(catalogue, graphs):
    """For each suite: the ids that are listed falsely, for each healthy float32 cell."""
    found = defaultdict(list)
    for suite, runner, entries in baselines():
        toolchains = toolchains_of(catalogue, [runner])
        releases = {entry.group.seen_with for entry in entries.values()}
        for row in graphs.rows if suite in HEALTHY_SUITES else ():
            if row.startswith(f"{suite}/") and row.endswith("-float32") and row not in entries:
                false = [
                    name
                    for name, each in listed(toolchains, graphs.of_row(row)).items()
                    if each.severity != "edge" and releases & {*each.defect.releases}
                ]
                found[suite].append(false)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=Path, help="keep the exports in this file")
    parser.add_argument("--details", action="store_true", help="name the commonest mistakes")
    options = parser.parse_args()
    torch.set_num_threads(1)
    catalogue, graphs = load_catalogue(), Graphs(options.graphs)
    for kind, results in recall(catalogue, graphs).items():
        missed = [name for name, is_listed in results if not is_listed]
        hits = len(results) - len(missed)
        print(f"Listed for {kind}: {hits:,} of {len(results):,} ({hits / len(results):.0%})")
        if options.details:
            print(f"  missed: {Counter(missed).most_common(45)}")
    for suite, cells in false_listings(catalogue, graphs).items():
        count, names = sum(map(bool, cells)), [name for false in cells for name in false]
        print(
            f"Healthy cells with a false listing, of {HEALTHY_SUITES[suite]}: {count:,} of "
            f"{len(cells):,} ({count / len(cells):.0%}), with {len(names):,} listings in all"
        )
        if options.details:
            print(f"  listed: {Counter(names).most_common(45)}")
    graphs.save()


if __name__ == "__main__":
    main()
