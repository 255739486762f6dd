"""Drawn values are of the real ones' kind, and are not the real ones."""

import math

import pytest
import torch

from runparity._fuzz.cases import tags_of
from runparity._fuzz.messages import Lineage
from runparity._graph.drawing import with_drawn_values
from runparity._graph.graph import Graph, Sample
from runparity._triage.sharing import OF_SHIPPED_PARTS

each_seed = pytest.mark.parametrize("seed", [0, 1])


def drawn(tensor, seed):
    graph = Graph((), ("x",), {}, (Sample("mine", "ordinary", [{"x": tensor}]),))
    return with_drawn_values(graph, seed).tensors()["x"]


@each_seed
@pytest.mark.parametrize(
    "dtype", ["float64", "float16", "float8_e4m3fn", "complex64", "int8", "uint16", "int64", "bool"]
)
def test_the_dtype_and_layout_stay_and_the_values_do_not(dtype, seed):
    real = (torch.arange(300.0) % 7 * 1.1).reshape(15, 20).to(getattr(torch, dtype)).t()
    found = drawn(real, seed)
    assert (found.dtype, found.shape, found.stride()) == (real.dtype, real.shape, real.stride())
    assert (found.to(torch.complex128) != real.to(torch.complex128)).sum() > 100


@each_seed
def test_indices_signs_and_special_values_stay_what_they_were(seed):
    assert {*drawn(torch.arange(500) % 9, seed).tolist()} == {*range(9)}
    assert (drawn(torch.linspace(-60000, -1, 99).half(), seed) < 0).all()
    assert drawn(torch.full((99,), 1.7e308, dtype=torch.float64), seed).isfinite().all()
    found = drawn(torch.tensor([math.nan, -math.inf, 0, 3.3]), seed)
    assert [int(kind.sum()) for kind in (found.isnan(), found.isneginf(), found == 0)] == [1, 1, 1]
    assert drawn(torch.empty(0, 2), seed).shape == (0, 2)


@pytest.mark.parametrize(
    ("source", "hosts", "is_public"),
    [("ops", [], True), ("ops", ["mine.py"], False), ("mine.py", [], False)],
)
def test_a_generated_graph_is_as_private_as_its_parents(source, hosts, is_public):
    tags = tags_of(Lineage(seed=0, sources={source: {}}, hosts=hosts))
    assert (OF_SHIPPED_PARTS in tags) == is_public
