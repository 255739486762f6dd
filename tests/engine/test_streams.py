"""Vectors from a generator are made and judged one at a time."""

import itertools
import weakref

import torch

from harness import SCRIPTED, job_of, spec_of
from runparity import Case, Rng, Vector

EAGER = spec_of("runparity.runners.pytorch:Eager")


def test_few_vectors_are_alive_at_once(make_engine):
    alive, most = weakref.WeakSet(), []

    def vectors():
        rng = Rng(0)
        for number in range(40):
            vector = Vector(f"v{number}", rng.normal(2**19))
            alive.add(vector)
            most.append(len(alive))
            yield vector

    outcome = make_engine().evaluate(job_of(lambda: Case(torch.neg, vectors())), EAGER)
    assert [vector.status for vector in outcome.cell.vectors] == ["pass"] * 40
    assert max(most) < 20
    assert (outcome.responses, outcome.references) == ([], [])


def test_a_wrong_vector_late_in_a_stream_fails_every_runner(make_engine):
    from engine.data.scripts import scripted

    def stream():
        values = [torch.ones(3)] * 70 + [torch.full((3,), 1e6)]
        vectors = (Vector(f"v{number}", x) for number, x in enumerate(values))
        return Case(scripted("huge_raise").module, vectors)

    engine, job = make_engine(), job_of(stream)
    for _ in range(2):
        cell = engine.evaluate(job, spec_of(SCRIPTED)).cell
        assert (cell.status, cell.worst_vector.name, len(cell.vectors)) == ("error", "v70", 71)


def test_a_stream_that_does_not_repeat_is_invalid(make_engine):
    numbers = itertools.count()

    def stream():
        return Case(torch.neg, (Vector(f"v{n}", torch.tensor(next(numbers))) for n in range(70)))

    cell = make_engine().evaluate(job_of(stream), EAGER).cell
    assert (cell.status, "differ when it is built again" in cell.message) == ("invalid", True)


def test_a_short_generator_becomes_a_list_even_if_it_refills_one_tensor():
    buffer = torch.zeros(1)
    case = Case(torch.neg, (Vector(f"v{number}", buffer.fill_(number)) for number in range(3)))
    assert [vector.calls[0].item() for vector in case.vectors] == [0, 1, 2]
    assert len(case.vectors) == 3


LEAKY = """
import weakref
from runparity.runners.pytorch import Eager

LIVE = weakref.WeakSet()

class Instance:
    def __init__(self, run):
        self.run, self.cycle = run, self
        LIVE.add(self)

    def __call__(self, *inputs):
        return [output * len(LIVE) for output in self.run(*inputs)]

class Leaky(Eager):
    def load(self, folder):
        return Instance(super().load(folder))
"""


def test_the_instances_of_a_large_model_do_not_pile_up(make_engine, tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY)

    def build():
        vectors = [Vector(str(number), torch.randn(1, 600)) for number in range(4)]
        return Case(torch.nn.Linear(600, 600), vectors)

    cell = make_engine().evaluate(job_of(build), spec_of(f"{tmp_path}/leaky.py:Leaky")).cell
    assert cell.status == "pass"
