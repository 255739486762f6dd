"""Our generator against NNSmith's: python -m benchmarks.rewrites.rival SECONDS RUNNER...

Both feed the same hunter, from an empty catalogue, for the same CPU time. Needs:
pip install nnsmith==0.1.0
"""

import argparse
import contextlib
import logging
import random
import warnings

import psutil
import torch

from runparity import Run
from runparity._cases.flatten import FlatVector
from runparity._engine.engine import Engine
from runparity._fuzz.generator import Generated, Generator
from runparity._fuzz.hunt import Hunt
from runparity._fuzz.hunter import Hunter
from runparity._fuzz.session import brief
from runparity._graph.reading import graph_of
from runparity._runs.defects.naming import name_defects
from runparity._setup.options import RunOptions
from runparity._workers.pool import Pool

# As many as the hunter takes from a round, so that none is made in vain.
GRAPHS_A_ROUND = 20


class Nnsmith:
    """With its default settings and its search for inputs, in float32 as our graphs are."""

    def __init__(self, lineage):
        from nnsmith.materialize import Model

        self.kind, self.seed = Model.init("torch", backend_target="cpu"), lineage.seed
        self.kind.add_seed_setter()

    def notes(self):
        return []

    def round(self, round):
        numbers = range(round * GRAPHS_A_ROUND, (round + 1) * GRAPHS_A_ROUND)
        return filter(None, map(self.make, numbers))

    def make(self, number):
        """None for a graph that does not export, or whose outputs are not finite."""
        with contextlib.suppress(Exception):
            return self._make(number)

    def _make(self, number):
        from nnsmith.graph_gen import model_gen

        seed = random.Random(f"{self.seed}/{number}").getrandbits(32)
        settings = {"method": "symbolic-cinit", "max_nodes": 5, "max_elem_per_tensor": 2**16}
        made = model_gen(self.kind.operators(), seed=seed, dtype_choices=["f32"], **settings)
        model = self.kind.from_gir(made.make_concrete())
        model.refine_weights()
        oracle, net = model.make_oracle(), model.torch_model
        if not all(torch.tensor(y).isfinite().all() for y in oracle.output.values()):
            return None
        inputs = tuple(torch.tensor(oracle.input[name]) for name in net.ir.input_var())
        # It looks at its values, which export cannot.
        net.debug_numeric, net.check_intermediate_numeric = lambda _: None, False
        with torch.no_grad():
            program = torch.export.export(net, inputs)
        graph = graph_of(program, [FlatVector("ordinary", "ordinary", [inputs])])
        return Generated(number, graph, {})


class Keeper:
    def __init__(self):
        self.run = Run(cells=[])

    def add(self, catch, environment):
        self.run.cells.append(catch.cell)
        self.run.environments[catch.cell.environment] = environment


def cpu_seconds():
    """Of this process and all that it has started."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def hunt(source, briefing, engine, pool, seconds):
    stop_at, keeper = cpu_seconds() + seconds, Keeper()
    hunter = Hunter(briefing, source(briefing.lineage), engine, pool)
    course, reply = Hunt(briefing, keeper, lambda: cpu_seconds() > stop_at).course(), None
    with contextlib.suppress(StopIteration):
        while True:
            reply = hunter.answer(course.send(reply))
    name_defects(keeper.run, [])
    return keeper.run, seconds + cpu_seconds() - stop_at


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("seconds", type=float, help="of CPU time, for each generator and runner")
    parser.add_argument("runners", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    for runner in given.runners:
        briefing, pool = brief(RunOptions(runner=[runner]), given.seed), Pool()
        briefing.catalogue = []
        with Engine(briefing.engine, pool) as engine:
            # Neither pays for the toolchain's imports.
            pool.start(briefing.runners[runner], True, engine.new_attempt()).retire()
            for source in (Generator, Nnsmith):
                run, spent = hunt(source, briefing, engine, pool, given.seconds)
                silent = [d for d in run.defects if d.severity in ("wrong", "edge", "precision")]
                figures = f"{len(silent)} silent defects in {len(run.cells)} graphs, {spent:.0f} s"
                print(f"{runner}, {source.__name__}: {figures}", flush=True)
                print(*(f"  {d.title}: {d.cells[0]}\n" for d in silent), sep="", end="", flush=True)


if __name__ == "__main__":
    main()
