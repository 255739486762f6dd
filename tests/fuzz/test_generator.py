"""The graphs that a seed gives, and the choice among them."""

import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest
import torch

from harness import job_of
from made_runs import cell, vector
from runparity import Rng
from runparity._api.records import Reduction
from runparity._engine.subject import Subject
from runparity._fuzz.cases import row_of
from runparity._fuzz.experience import Experience, traits_of
from runparity._fuzz.generator import Generator
from runparity._fuzz.graph_facts import tidied, traits, values_of, values_or_flaw
from runparity._fuzz.messages import Lineage
from runparity._fuzz.splicing import spliced
from runparity._fuzz.variations import VARIATIONS, with_sizes
from runparity._graph.reading import graph_of
from runparity._jobs import job_for

SOURCES = {"rewrites": {"rows": 4, "tags": ["convolution"]}, "ops": {"rows": 3, "tags": ["unary"]}}
DIGEST = f"""
from runparity._base.tensors import digest_of
from runparity._fuzz.generator import Generator
from runparity._fuzz.messages import Lineage

graphs = [made.graph for made in Generator(Lineage(seed=3, sources={SOURCES})).round(1)]
calls = [repr([(step.op, step.args, step.kwargs) for step in graph.steps]) for graph in graphs]
digest = digest_of([*calls, *(tensor for graph in graphs for tensor in graph.tensors().values())])
"""


def graph(function, *inputs):
    subject = Subject(job_of(lambda: (function, inputs)), 60)
    return graph_of(subject.exported, subject.vectors)


def test_a_seed_gives_the_same_graphs_with_other_kernels_and_hashes(monkeypatch):
    exec(DIGEST, here := {})
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    there = subprocess.check_output([sys.executable, "-c", f"{DIGEST}print(digest)"], text=True)
    assert (len(here["graphs"]) > 50, here["digest"]) == (True, there.strip())


def test_a_graph_needs_only_its_number_and_exports_as_it_was_made():
    lineage = Lineage(seed=0, sources=SOURCES)
    made = list(Generator(lineage).round(2))[::6]
    assert len({repr(each.graph.steps) for each in made}) == len(made)
    assert Generator(lineage).make(made[-1].number).history == made[-1].history
    for each in made:
        exported = traits_of(Subject(job_for(row_of(each, 0)), 60).calls)
        assert exported - {"channels_last"} == traits(each.graph) - {"channels_last"}


@pytest.mark.parametrize("vary", dict.fromkeys(VARIATIONS), ids=lambda vary: vary.__name__)
def test_every_variation_gives_another_fair_graph(vary, start):
    def form(graph):
        return repr([graph.steps, graph.outputs, graph.inputs, graph.tensors()]), traits(graph)

    changed = (vary(start, values_of(start), Random(seed)) for seed in range(12))
    assert any(values_of(tidied(new)) and form(new) != form(start) for new in filter(None, changed))


@pytest.fixture(scope="module")
def start():
    gain, rng = Rng(1).normal(4), Rng(0)
    inputs = rng.normal(2, 3, 4, 4), rng.normal(2, 3, 4, 4)
    return graph(lambda x, y: ((x - y).tanh() * gain).softmax(-1), *inputs)


def test_a_spliced_operator_gets_values_of_its_domain(start):
    root = graph(torch.sqrt, Rng(0).uniform(5, 7, low=0.1, high=4))
    for seed in range(8):
        joined = tidied(spliced(start, values_of(start), root, Random(seed)))
        assert "sqrt" in traits(joined)
        assert values_of(joined) is not None


@pytest.mark.parametrize(
    "function", [torch.log, lambda x: x * 0, lambda x: (x * 1e6).sin(), lambda x: x / (x > 0)]
)
def test_a_graph_that_tells_nothing_is_unfair(function):
    assert values_of(graph(function, Rng(0).normal(4, 4))) is None


def test_steering_prefers_what_is_new_and_avoids_refusals_and_old_failures():
    experience, fresh = Experience(), ["conv2d", "tanh", "conv2d>tanh"]
    seen = ["conv2d float32", "relu float32 after=conv2d"]
    wrong = ["conv2d float32", "softmax float32 after=conv2d"]
    reduced = Reduction(calls=wrong, result=vector("ordinary", "mismatch"))
    for _ in range(3):
        experience.learn(cell(calls=seen))
        experience.learn(cell(status="unsupported", calls=["cummax float32"]))
        experience.learn(cell(status="mismatch", calls=wrong, reduced=reduced))
    promise = experience.promise
    assert promise(fresh) > promise(traits_of(seen)) > promise(traits_of(wrong))
    assert promise([*fresh, "cummax"]) < promise(traits_of(seen))
    assert promise([*fresh, "a_new_pass"]) > promise(fresh)


def test_sizes_that_would_not_fit_in_memory_are_refused(start):
    assert with_sizes(start, {4: 2**20}) is None
    assert with_sizes(start, {4: 5}).tensors()[start.inputs[0]].shape == (2, 3, 5, 5)


def test_a_graph_whose_result_is_undefined_is_no_fair_test():
    x = torch.tensor([1.5, 200.0, -3.0])
    assert values_of(graph(lambda x: x.to(torch.uint8), x.abs())) is not None
    assert values_of(graph(lambda x: x.to(torch.uint8), x)) is None
    assert values_of(graph(lambda x: x.to(torch.int8), x.abs())) is None


def test_every_variation_takes_a_graph_with_a_number_in_it():
    host = graph(lambda x, y: x * y.sum().item(), Rng(0).normal(3, 4), Rng(1).normal(2))
    values = values_of(host)
    varied = [vary(host, values, Random(seed)) for vary in VARIATIONS for seed in range(8)]
    assert any(each and values_of(tidied(each)) for each in varied)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.LSTM(5, 7, 2, bias=False),
        lambda: torch.nn.LSTM(5, 7, 2, proj_size=3, bidirectional=True, batch_first=True),
        lambda: torch.nn.GRU(5, 7),
        lambda: torch.nn.RNN(5, 7),
    ],
)
def test_a_recurrent_layer_is_not_run_on_weights_of_other_sizes(make):
    layer = make().requires_grad_(False).eval()
    whole = graph(layer, Rng(0).normal(2, 4, 5))
    assert values_of(whole) is not None
    cut = {name: w._replace(tensor=w.tensor[:3]) for name, w in whole.weights.items()}
    assert "do not fit" in values_or_flaw(replace(whole, weights=cut))
