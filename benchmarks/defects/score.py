"""How many mismatching cells go to the right defect.

python benchmarks/defects/score.py planted FOLDER     # runs `ops` there on planted.py
python benchmarks/defects/score.py catalogue RUN      # a stored run of `ops`
"""

import subprocess
import sys
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from runparity import load_run
from runparity._runs.defects.catalogue import load_catalogue
from runparity._runs.defects.naming import name_defects


def right_cells(truths, run):
    """Each true defect is paired with at most one group, and each group with at most one defect."""
    groups = {cell.id: (cell.runner, cell.defect) for cell in run.cells}
    overlaps = Counter((truth, groups[cell]) for cell, each in truths.items() for truth in each)
    paired = {}
    for (truth, group), _ in overlaps.most_common():
        if group not in paired and truth not in paired.values():
            paired[group] = truth
    return [cell for cell, each in truths.items() if paired.get(groups[cell]) in each]


def say(what, part, whole):
    print(f"{what}: {part:,} of {whole:,} ({part / whole:.1%})")


def planted(folder):
    from planted import NOTE, OPERATORS

    if not (folder / "results.json").exists():
        runner = f"--runner={Path(__file__).with_name('planted.py')}:Planted"
        chosen = [f"--op=aten.{name}" for name in OPERATORS.split()]
        command = [sys.executable, "-m", "runparity", "run", "ops", runner, *chosen]
        subprocess.run([*command, f"--out={folder}"], stdout=subprocess.DEVNULL, check=False)
    name_defects(run := load_run(folder), ())
    wrong = {cell.id: cell for cell in run.cells if cell.status == "mismatch"}
    truths = {name: {n for n in c.notes if n.startswith(NOTE)} for name, c in wrong.items()}
    right = right_cells(truths, run)
    for name in sorted(wrong.keys() - {*right}):
        print(f"  {name}: {wrong[name].defect}, for {' or '.join(sorted(truths[name]))}")
    say("in the right group", len(right), len(wrong))


def catalogue(folder):
    run, known = load_run(folder), load_catalogue()
    for cell in run.cells:
        cell.baseline_defect = ""  # Only the signs are on trial.
    name_defects(run, known)
    by_cell, cells = run.defects_by_cell(), {cell.id: cell for cell in run.cells}
    wrong = [cell for cell in run.cells if cell.status == "mismatch"]
    named = {cell.id: {(cell.runner, cell.defect)} for cell in wrong if not by_cell[cell.id].is_new}
    say("named", len(named), len(wrong))
    own = [
        (defect.id, cell)
        for toolchain in known
        for runner in run.runners
        if fnmatchcase(runner, toolchain.runners[0])
        for defect in toolchain.defect
        if (cell := cells.get(f"{defect.row}-{runner}")) and cell.status == "mismatch"
    ]
    missed = [(name, c) for name, c in own if all(v.defect != name for v in c.vectors)]
    for name, cell in missed:
        print(f"  {cell.id}: {cell.defect}, for {name}")
    say("entries that are found in their own rows", len(own) - len(missed), len(own))
    run.defects = []
    name_defects(run, ())
    say("in the right group, without the catalogue", len(right_cells(named, run)), len(named))


if __name__ == "__main__":
    {"planted": planted, "catalogue": catalogue}[sys.argv[1]](Path(sys.argv[2]))
