"""Laws of the judge, over random graphs of common operators."""

import math

import torch
from calibration.problems import ALL, F64, USUAL, computed_in, with_one_changed
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from judge.chains import STEPS, chain
from judge.verdicts import reference, verdict
from runparity import Rng, Tolerance

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@st.composite
def graphs(draw, dtypes=ALL):
    names = draw(st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=5))
    rng, dtype = Rng(draw(st.integers(0, 2**32))), draw(st.sampled_from(dtypes))
    shape = draw(st.sampled_from([(2, 3), (5, 8), (7, 19)]))
    return chain(names), (rng.normal(*shape, dtype=dtype), rng.normal(*shape, dtype=dtype))


@seeded
@given(graphs())
def test_eager_passes_with_no_error(graph):
    function, inputs = graph
    result = verdict(reference(function, *inputs), function(*inputs))
    assert (result.status, result.max_abs_error, result.allowance_used) == ("pass", 0, 0)


@seeded
@given(graphs(USUAL))
def test_wider_intermediates_pass(graph):
    function, inputs = graph
    result = verdict(reference(function, *inputs), computed_in(F64, function)(*inputs))
    assert result.status == "pass", result.message


@seeded
@given(graphs([torch.float32]))
def test_half_precision_passes_once_it_is_declared(graph):
    function, inputs = graph
    expected = reference(function, *inputs, compute_dtype="float16")
    result = verdict(expected, computed_in(torch.float16, function)(*inputs))
    assert result.status == "pass", result.message


@seeded
@given(graphs([F64, torch.float32]), st.sampled_from([0.01, -1.0, math.nan, math.inf]))
def test_one_changed_element_is_found_and_located(graph, change):
    function, inputs = graph
    right = function(*inputs)
    answer = with_one_changed(right, lambda value: value + change * (1 + right.abs().max()))
    result = verdict(reference(function, *inputs), answer)
    assert result.kind == ("values" if math.isfinite(change) else "special-values")
    assert [result.worst.index] == (answer != right).nonzero().tolist()
    assert result.wrong_elements == 1


@seeded
@given(graphs(), st.floats(1e-7, 0.5))
def test_a_wider_tolerance_never_fails_what_passed(graph, error):
    function, inputs = graph
    expected, answer = reference(function, *inputs), function(*inputs) * (1 + error)
    assume(answer.isfinite().all())
    strict = verdict(expected, answer)
    loose = verdict(expected, answer, tolerance=Tolerance("a test", scale=4, atol=1e-6))
    assert loose.wrong_elements <= strict.wrong_elements
    assert loose.status == "pass" or strict.status == "mismatch"
    assert (strict.allowance_used > 1) == (strict.status == "mismatch")
