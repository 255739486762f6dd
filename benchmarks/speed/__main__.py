"""The figures of docs/results.md. Each step keeps its result in the folder."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from runparity import load_run

from .measure import Cost
from .steps import MAIN, STEPS, YARDSTICKS, Side


def stored(folder: Path) -> dict[str, Cost]:
    files = {step: folder / f"{step}.json" for step in STEPS}
    return {s: Cost(**json.loads(file.read_text())) for s, file in files.items() if file.exists()}


def report(folder: Path, other: Side | None) -> None:
    costs, others = stored(folder), stored(other.folder) if other else {}
    for step, cost in costs.items():
        print(f"{step:16}{cost}")
        if other and step in others:
            print(f"{other.folder.name:>14}  {others[step]}: {others[step].wall / cost.wall:.2f}x")
    if {"one-case", "export"} <= costs.keys():
        print(f"one-case: {costs['one-case'].wall / costs['export'].wall:.2f}x a bare export")
    for step in (step for step in costs if step.startswith("check-")):
        if bare := costs.get(f"bare-{step.split('-')[1]}"):
            print(f"{step}: {costs[step].cpu / bare.cpu:.2f}x the CPU time of the owner's script")
    report_sample(folder, costs)
    if other:
        for step in {"whole", "quarter", "solo-slice"} & costs.keys() & others.keys():
            compare(statuses(other.folder / step), folder / step, other.folder.name)


def report_sample(folder: Path, costs: dict[str, Cost]) -> None:
    for step in ("cold", "no-baseline", "warm"):
        if {"plain", step} <= costs.keys():
            print(
                f"{step}: {costs['plain'].cpu / costs[step].cpu:.2f}x the plain loop, in CPU time"
            )
        if {"solo", step} <= costs.keys():
            print(f"{step}: {costs['solo'].wall / costs[step].wall:.2f}x as fast as with --solo")
            compare(statuses(folder / "solo"), folder / step, "those alone")


def statuses(run: Path) -> dict[str, str]:
    return {cell.id: cell.status for cell in load_run(run).cells}


def compare(others: dict[str, str], run: Path, whose: str) -> None:
    cells = load_run(run).cells
    different = [cell for cell in cells if others.get(cell.id) != cell.status]
    packed = f"{sum(cell.packed for cell in cells)} of {len(cells)} cells packed"
    print(f"{run.name}: {packed}; {len(different)} statuses differ from {whose}")
    for cell in different:
        found = f"{cell.status} ({cell.kind})" if cell.kind else cell.status
        print(f"  {cell.id}: {found} for {others.get(cell.id)} (packed: {cell.packed})")


def take(steps: list[str], own: Side, other: Side | None) -> None:
    for step in steps:
        for side in [own, other] if other and step not in YARDSTICKS else [own]:
            cost = STEPS[step](side)
            if cost.exit_code not in ((0,) if step.startswith(("bare-", "check-")) else (0, 1)):
                sys.exit(cost.output)
            (side.folder / f"{step}.json").write_text(json.dumps(asdict(cost)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", help=f"of: {' '.join(STEPS)}; or report, to run none")
    parser.add_argument("--against", metavar="COMMIT", help="also time each step at this commit")
    given = parser.parse_args()
    if unknown := {*given.steps} - {*STEPS, "report"}:
        parser.error(f"there is no step {min(unknown)}")
    own = Side(given.folder.resolve())
    own.folder.mkdir(parents=True, exist_ok=True)
    other = given.against and Side.at_commit(own.folder / given.against, given.against)
    steps = [step for step in given.steps or MAIN if step != "report"]
    take(steps, own, other)
    report(own.folder, other)


if __name__ == "__main__":
    main()
