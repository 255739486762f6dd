"""Which passes the rows of `rewrites` make change a program.

    python -m benchmarks.rewrites.reach [--every N] RUNNER...

For each pass, the rows that are tagged with it are tried until one fires it. Then every Nth row is.
"""

import argparse
import contextlib

from runparity._cases.suites import find_rows
from runparity._engine.engine import Engine
from runparity._engine.settings import EngineSettings
from runparity._jobs import job_for
from runparity._setup.config import load_config
from runparity._setup.runners import resolve_runner
from runparity._workers.attempt import Failure
from runparity._workers.pool import Pool

_MOST_TRIES = 40


class Reach:
    """`fired` has the passes that each traced row fired, and `known` all that the runner ran."""

    def __init__(self, engine, spec):
        self.engine, self.column, self.known, self.fired = engine, engine.column(spec), {}, {}

    def of(self, row):
        if row not in self.fired:
            job, passes = job_for(row), []
            with contextlib.suppress(Failure):
                program = self.engine.subject(job).compile_input
                passes = self.column.compiler.passes(program, self.engine.new_attempt())
            self.engine.release([job])
            self.known |= dict.fromkeys(each.name for each in passes)
            self.fired[row] = {each.name for each in passes if each.changed}
        return self.fired[row]

    def first_to_fire(self, name, rows):
        aimed = [row for row in rows if name in row.definition.tags]
        aimed.sort(key=lambda row: (row not in self.fired, bool(row.label)))
        return next((row for row in aimed[:_MOST_TRIES] if name in self.of(row)), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runners", nargs="+")
    parser.add_argument("--every", type=int, default=1, metavar="N")
    given = parser.parse_args()
    rows, pool = find_rows(["rewrites"])[0], Pool()
    tags = {tag for row in rows for tag in row.definition.tags[1:]}
    known = set()
    with Engine(EngineSettings(), pool) as engine:
        for runner in given.runners:
            reach = Reach(engine, resolve_runner(runner, load_config(), pool))
            for row in rows[:: given.every]:
                reach.of(row)
            hits = {name: reach.first_to_fire(name, rows) for name in sorted(tags & {*reach.known})}
            missed = [name for name, row in hits.items() if row is None]
            reached = set().union(*reach.fired.values())
            print(f"{runner}: {len(reached)} of {len(reach.known)} passes, {len(reach.fired)} rows")
            print(f"  aimed at: {len(hits)}; not fired by those rows: {' '.join(missed)}")
            print(f"  not reached: {' '.join(sorted(reach.known.keys() - reached))}", flush=True)
            known |= reach.known.keys()
    print(f"tags that name no pass of these runners: {' '.join(sorted(tags - known))}")


if __name__ == "__main__":
    main()
