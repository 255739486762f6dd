"""Whether generated graphs are fair tests: python -m benchmarks.rewrites.soundness [GRAPHS]

No steering chooses among them. It exits with 1 if an honest implementation gets a mismatch.
"""

import argparse
import itertools
import sys
import warnings
from collections import Counter

import torch
from torch.utils._pytree import tree_map_only

from runparity._api.records import Declarations
from runparity._base.text import first_line
from runparity._engine.engine import Engine
from runparity._fuzz.cases import row_of
from runparity._fuzz.generator import Generator
from runparity._fuzz.session import brief
from runparity._jobs import job_for
from runparity._judge.compare import judge
from runparity._judge.sampling.references import RUNS
from runparity._setup.options import RunOptions
from runparity._workers.pool import Pool

from ..deep import first_variants, second_honest
from ..deep.variant import Variant

CONTROL = "torch-eager"


class CorrectlyRounded(Variant):
    """The calibration's variants change only the operators of models. This changes all."""

    name, is_honest = "every operator correctly rounded", True

    def compute(self, node, op, args, kwargs):
        own = super().compute(node, op, args, kwargs)
        schema = node.target._schema
        is_view = any(result.alias_info for result in schema.returns)
        is_single = torch.is_tensor(own) and own.dtype == torch.float32
        if is_view or not is_single or node.target.namespace != "aten" or "empty" in op:
            return own
        wide = tree_map_only(torch.Tensor, _widened, (args, kwargs))
        return own.copy_(node.target(*wide[0], **wide[1]))


def _widened(tensor):
    return tensor.double() if tensor.dtype == torch.float32 else tensor


VARIANTS = [*first_variants.VARIANTS, *second_honest.HONEST, CorrectlyRounded]


def verdicts_of_variants(subject, rules):
    """Of those that change a bit of the answer, and can run the graph."""
    vector, declared = subject.vectors[0], Declarations()
    expected = subject.expected(vector, declared, RUNS[-1])
    eager = [reference.eager for call in expected for reference in call]
    for variant in (each for each in VARIANTS if each.is_honest):
        try:
            instance = variant(subject.exported)
            actual = [instance(*(x.clone() for x in call)) for call in vector.calls]
        except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
            continue
        if not all(map(torch.equal, itertools.chain(*actual), eager)):
            yield (
                variant.name,
                judge(vector.name, vector.category, expected, actual, rules, declared),
            )


def measure(graphs, seed, first_round=0):
    """The control's statuses, how often each variant was judged, and the false alarms."""
    briefing, pool = brief(RunOptions(runner=[CONTROL]), seed), Pool()
    generator, spec = Generator(briefing.lineage), briefing.runners[CONTROL]
    statuses, judged, alarms = Counter(), Counter(), []
    every = (made for round in itertools.count(first_round) for made in generator.round(round))
    with Engine(briefing.engine, pool) as engine:
        for made in itertools.islice(every, graphs):
            job = job_for(row_of(made, seed))
            cell = engine.evaluate(job, spec).cell
            statuses[cell.status] += 1
            results = [(CONTROL, cell)]
            if cell.status == "pass":
                subject = engine.subject(job)
                results += verdicts_of_variants(subject, engine.rules(subject, spec))
            for name, result in results:
                judged[name] += 1
                if result.status != "pass":
                    said = first_line(result.message)
                    print(f"{job.case}, {name}: {result.status}: {said}", flush=True)
                    print(f"  from {', '.join(made.history)}", flush=True)
                if result.status not in ("pass", "inconclusive", "invalid"):
                    alarms.append((job.case, name))
            engine.release([job])
    return statuses, judged, alarms


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("graphs", nargs="?", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    statuses, judged, alarms = measure(given.graphs, given.seed)
    print(f"valid and conclusive: {statuses['pass'] / statuses.total():.1%} of {dict(statuses)}")
    print(*(f"{count:6,} verdicts on {name}" for name, count in judged.items()), sep="\n")
    print(f"false alarms: {len(alarms)}")
    return bool(alarms)


if __name__ == "__main__":
    sys.exit(main())
