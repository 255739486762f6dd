import dataclasses
import json
import math

import pytest
import safetensors.torch
import torch
from calibration.problems import flushed, ulps_off

from judge.verdicts import reference, rules, verdict
from runparity import Expected, Rng, Tolerance, VectorResult
from runparity._api.records import Declarations
from runparity._judge.compare import judge

T = torch.tensor
NAN, INF = math.nan, math.inf


def exactly(*outputs):
    return [[Expected(output) for output in outputs]]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([torch.ones(2, 3).half()], "expected float32[2, 3], got float16[2, 3]"),
        ([torch.ones(6)], "expected float32[2, 3], got float32[6]"),
        ([], "expected 1 output, got 0"),
    ],
)
def test_structure_comes_first(answers, message):
    result = verdict(exactly(torch.ones(2, 3)), *answers)
    assert (result.status, result.kind, result.message) == ("mismatch", "structure", message)


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.bfloat16, torch.complex64, torch.int8, torch.bool]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_dtype_and_shape(dtype, shape):
    x = torch.ones(shape, dtype=dtype)
    expected = reference(torch.mul, x, x)
    assert verdict(expected, x).status == "pass"
    result = verdict(expected, torch.zeros_like(x))
    assert result.kind == ("values" if x.numel() else None)
    assert VectorResult.model_validate_json(result.model_dump_json()) == result


def test_integers_beyond_float64_are_compared_exactly():
    result = verdict(exactly(T([2**62 + 1, -(2**63)])), T([2**62, -(2**63)]))
    assert (result.worst.expected, result.worst.actual) == (2**62 + 1, 2**62)
    assert (result.max_abs_error, result.wrong_elements) == (1, 1)
    assert verdict(exactly(T(2**63 - 1)), T(-(2**63))).max_abs_error == 2.0**64


@pytest.mark.parametrize(
    ("wanted", "got"), [(NAN, 0), (1, NAN), (INF, -INF), (INF, 3e38), (1, INF)]
)
def test_nan_and_infinity_must_be_in_place(wanted, got):
    expected = reference(lambda x: x * 1.0, T([2.0, wanted]))
    result = verdict(expected, T([2.0, got]))
    assert (result.kind, result.worst.index) == ("special-values", [1])


def test_a_wrong_formula_outranks_a_dropped_nan():
    result = verdict(reference(torch.exp, T([NAN, 1.0])), T([0.0, 2.0]))
    assert (result.kind, result.worst.index, result.wrong_elements) == ("values", [1], 2)


@pytest.mark.parametrize(
    ("function", "answer", "kind"),
    [(torch.argmax, T(1), "special-values"), (torch.exp, T([NAN, 2.0]), "values")],
)
def test_an_index_that_overlooks_nan_is_no_wrong_formula(function, answer, kind):
    expected = reference(function, T([NAN, 1.0]))
    assert judge("v", "special", expected, [[answer]], rules(), Declarations()).kind == kind


def test_one_wrong_element_in_a_million():
    x = Rng(0).normal(1000, 1000)
    answer = x * x
    answer[617, 3] *= 1 + 1e-5
    result = verdict(reference(torch.mul, x, x), answer)
    assert (result.worst.index, result.wrong_elements, result.elements) == ([617, 3], 1, 10**6)


def test_the_figures():
    x = T([1.0, 2.0, 4.0, 2.0])
    result = verdict(reference(torch.abs, x), ulps_off(x, T([0, 3, 1, 0], dtype=torch.int32)))
    assert (result.max_abs_error, result.max_ulps) == (3 * 2.0**-22, 6)
    assert result.snr_db == pytest.approx(20 * math.log10(5 / (math.sqrt(13) * 2.0**-22)))
    assert [element.index for element in (result.worst, *result.samples)] == [[1], [2]]


def test_the_first_bad_call_is_reported_and_missing_calls_are_left_alone():
    expected = exactly(T(1), T(2)) * 4
    actual = [[T(1), T(2)], [T(1), T(3)], [T(99), T(2)]]
    result = judge("v", "ordinary", expected, actual, rules(), Declarations())
    assert (result.step, result.output, result.max_abs_error) == (1, 1, 98)
    assert result.message == "call 1, output 1: expected 2, got 3"
    assert judge("v", "ordinary", expected, actual[:1], rules(), Declarations()).status == "pass"


def test_a_vector_that_flushing_empties_is_flagged():
    x = T([1e-40, -3e-41])
    expected = reference(lambda x: x * 2, x, flushes_subnormals=True)
    result = verdict(expected, flushed(x), flushes_subnormals=True)
    assert (result.status, "the runner declares" in result.message) == ("inconclusive", True)
    assert "does not declare" in verdict(reference(lambda x: x * 2, x), flushed(x)).message


def test_the_sigmoid_inside_silu_may_be_flushed():
    function, x = torch.nn.functional.silu, T([-87.5, -80.0, 1.0, 2.0])
    first, second = (function(x) * T(kept) for kept in ([0, 1, 1, 1], [0, 0, 1, 1]))
    expected = reference(function, x, flushes_subnormals=True)
    assert [verdict(expected, y).status for y in (first, second)] == ["pass", "mismatch"]
    assert verdict(reference(function, x), first).status == "mismatch"


def test_a_subnormal_that_is_taken_for_zero_may_be_handed_on():
    x, y = T([-1e-40, 7.0, 8.0]), T([INF, 4.0, 3.0])
    expected = reference(torch.remainder, x, y, flushes_subnormals=True)
    assert verdict(expected, T([-1e-40, 3.0, 2.0])).status == "pass"
    assert verdict(expected, T([-1e-37, 3.0, 2.0])).status == "mismatch"
    assert verdict(reference(torch.remainder, x, y), T([-1e-40, 3.0, 2.0])).status == "mismatch"


def test_booleans_that_flushing_leaves_open_are_flagged():
    x = T([1e-40, -3e-41])
    expected = reference(torch.logical_or, x, -x, flushes_subnormals=True)
    result = verdict(expected, T([False, False]), flushes_subnormals=True)
    assert (result.status, "the runner declares" in result.message) == ("inconclusive", True)


def test_overflow_of_a_declared_type_is_flagged_and_the_rest_still_judged():
    x = T([1e6, 1.0, 2.0])
    expected = reference(lambda x: x * 2, x, compute_dtype="float16", is_ordinary=False)
    result = verdict(expected, T([INF, 2.0, 4.0]))
    assert (result.status, result.notes[0][:29]) == ("pass", "1 of 3 elements prove nothing")
    assert verdict(expected, T([INF, 2.1, 4.0])).status == "mismatch"


def test_past_the_cap_only_one_of_the_references_will_do():
    noise = torch.full((1,), 1e-7, dtype=torch.float64)
    expected = [[Expected(T([1.0]), exact=T([3.0]).double(), noise=noise)]]
    verdicts = [verdict(expected, T([value])) for value in (1.000001, 3.0, 2.0, 0.0)]
    assert [result.status for result in verdicts] == ["pass", "pass", "mismatch", "mismatch"]
    assert "past the cap" in verdicts[0].notes[0]


def test_below_the_cap_the_allowance_grows_to_cover_eager():
    noise = torch.full((1,), 1e-6, dtype=torch.float64)
    expected = [[Expected(T([1.00002]), exact=T([1.0]).double(), noise=noise)]]
    assert verdict(expected, T([0.99998])).status == "pass"
    assert verdict(expected, T([0.9999])).status == "mismatch"


def test_a_tolerance_adds_to_the_allowance_or_replaces_it():
    x = Rng(0).normal(40)
    expected, near = reference(torch.exp, x), ulps_off(x.exp(), 1)
    assert verdict(expected, near).status == "pass"
    assert verdict(expected, near, tolerance=Tolerance("bit for bit", scale=0)).status == "mismatch"
    loose = Tolerance("a table look-up", rtol=0.01)
    assert verdict(expected, x.exp() * 1.009, tolerance=loose).status == "pass"
    assert verdict(expected, x.exp() * 1.011, tolerance=loose).status == "mismatch"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_the_plain_policy_agrees_with_assert_close(dtype):
    x, outcomes = Rng(0).normal(9, std=40, dtype=dtype), set()
    for exponent in range(-30, 0):
        answer = x * 3 * (1 + 2.0**exponent)
        try:
            torch.testing.assert_close(answer, x * 3)
            status = "pass"
        except AssertionError:
            status = "mismatch"
        outcomes.add(status)
        assert (
            verdict(reference(lambda x: x * 3, x), answer, policy="torch-testing").status == status
        )
    assert outcomes == {"pass", "mismatch"}


def test_a_frozen_reference_gives_the_same_verdict():
    def thawed(expected):
        fields = {f.name: getattr(expected, f.name) for f in dataclasses.fields(expected)}
        tensors = {k: fields.pop(k) for k in list(fields) if isinstance(fields[k], torch.Tensor)}
        stored = safetensors.torch.load(safetensors.torch.save(tensors))
        return Expected(**stored, **json.loads(json.dumps(fields, allow_nan=False)))

    x = Rng(0).normal(9, 9)
    (outputs,) = reference(lambda x: (x @ x).topk(4), x, compute_dtype="float16")
    answers = (x @ x * 1.1).topk(4)
    assert verdict([[thawed(e) for e in outputs]], *answers) == verdict([outputs], *answers)


def test_what_a_tied_index_gathers_may_be_any_rivals():
    table = T([10.0, 11.0, 12.0, 13.0])
    expected = reference(lambda x, y: y[x.topk(1).indices], torch.ones(4), table)
    assert [verdict(expected, row).status for row in table[:, None]] == ["pass"] * 4
    assert verdict(expected, T([99.0])).status == "mismatch"


def test_an_open_step_does_not_reach_two_steps_away():
    expected = reference(lambda x: (x / 0.1).round().int(), T([0.35]))
    passes = {n for n in range(7) if verdict(expected, T([n]).int()).status == "pass"}
    assert {3, 4} <= passes <= {2, 3, 4, 5}
    assert len(passes) <= 3


def test_a_wrong_variance_correction_is_no_matter_of_precision():
    x = Rng(0).normal(8, 32)
    expected = reference(lambda x: torch.nn.functional.layer_norm(x, (32,)), x)
    answer = (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt()
    assert verdict(expected, answer).kind == "values"


def test_tied_indices_stay_open_when_they_are_narrowed():
    expected = reference(lambda x: x.argsort().int(), T([1.0, 1.0, 1.0, 1.0, 2.0]))
    assert verdict(expected, T([3, 2, 1, 0, 4]).int()).status == "pass"
    assert verdict(expected, T([3, 3, 1, 0, 4]).int()).status == "mismatch"
    assert verdict(expected, T([4, 2, 1, 0, 3]).int()).status == "mismatch"


def test_a_narrowed_runner_may_round_what_it_only_copies():
    cache, new = Rng(0).normal(2000), Rng(1).normal(8)
    expected = reference(lambda a, b: torch.cat([a, b * 2]), cache, new, compute_dtype="float16")
    answer = torch.cat([cache, new * 2])
    assert verdict(expected, answer.half().float(), compute_dtype="float16").status == "pass"
    assert (
        verdict(expected, answer.bfloat16().float(), compute_dtype="float16").status == "mismatch"
    )


def test_an_input_that_the_runner_narrows_still_equals_itself():
    x = T([0.1, 0.7, 1.3, float("nan")])
    expected = reference(lambda x: torch.where(x != x, 5.0, x), x, compute_dtype="float16")
    right, all_replaced = x.nan_to_num(5.0).half().float(), torch.full((4,), 5.0)
    assert verdict(expected, right, compute_dtype="float16").status == "pass"
    assert verdict(expected, all_replaced, compute_dtype="float16").status == "mismatch"


def test_a_folded_batch_norm_may_start_the_sum_with_its_shift():
    rng, functional = Rng(0), torch.nn.functional
    x, weight, shift = rng.normal(50, 256), rng.normal(8, 256) / 1000, torch.full((8,), 15.0)
    statistics = torch.zeros(8), torch.ones(8)

    def layer(x):
        return functional.batch_norm(x @ weight.T, *statistics, bias=shift, eps=1e-12)

    answer = shift.repeat(50, 1)
    for column in range(256):
        answer += x[:, column, None] * weight[:, column]
    assert verdict(reference(layer, x), answer).status == "pass"
    assert verdict(reference(layer, x), answer * (1 + 1e-5)).status == "mismatch"
