"""Sweeps on the engine, with faults that show on few inputs."""

import math

import mpmath
import pytest
import torch

from harness import ROOT, job_of, spec_of
from runparity import Case, Run, Sweep
from runparity._runs.diff import compare
from runparity._sweeps.evaluator import failing_call

FLAWED = f"{ROOT}/tests/sweeps/data/flawed.py:Flawed"


@pytest.fixture
def sweep(make_engine):
    engine = make_engine()

    def run(fault, inputs=torch.float16, function=torch.atan, name="case", **options):
        job = job_of(lambda: Case(function, Sweep(inputs, **options)), name)
        return engine.evaluate(job, spec_of(FLAWED, fault=fault)).cell

    return run


def failing(cell):
    return {vector.name: vector.wrong_elements for vector in cell.vectors if vector.kind}


def test_every_input_is_measured_once(sweep):
    cell = sweep("none", in_mpmath=mpmath.atan)
    found, ulps = cell.sweep, cell.sweep.runtime
    assert (cell.status, found.inputs, found.exhaustive) == ("pass", 2**16, True)
    assert sum(vector.elements for vector in cell.vectors) == 2**16
    assert (ulps.subnormal.inputs, ulps.nan.inputs, ulps.infinity.inputs) == (2046, 2046, 2)
    assert sum(ulps.histogram) == 2**16 - 2046 - 2046 - 2
    assert 0.49 < ulps.largest < 0.6
    assert (found.valid_in_words, found.confirmed > 0) == ("everywhere", True)


def test_one_wrong_input_fails_and_is_named(sweep):
    cell = sweep("one input")
    assert (cell.status, failing(cell)) == ("mismatch", {"ordinary": 1})
    assert "for 3.140625 (0x4248)" in cell.message
    assert cell.sweep.runtime.worst.operands[0].bits == "0x4248"
    assert cell.sweep.valid == [(-math.inf, 3.140625), (3.140625, math.inf)]
    assert cell.sweep.pytorch.largest < 1


def test_a_fault_of_the_tail_shows_on_every_input_of_a_narrow_sweep(sweep):
    assert sweep("tail", torch.int8, torch.neg).status == "pass"
    cell = sweep("tail", torch.int8, torch.neg, width=15)
    assert sum(failing(cell).values()) == 255


def test_flushing_is_kept_out_of_the_largest_error(sweep):
    found = sweep("flushes").sweep
    assert (found.runtime.largest < 1, found.runtime.subnormal.inexact) == (True, 2046)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("zeros", "values"), ("widens", "structure"), ("overwrites", "overwritten-input")],
)
def test_gross_faults_are_told_as_in_any_case(sweep, fault, kind):
    assert sweep(fault).kind == kind


def long_blocks(first, step):
    """float32 from 1/2 to 32, with 2^15 values in each binade."""
    bits = torch.arange(0x3F00_0000, 0x4200_0000, 2**8, dtype=torch.int32)
    return lambda: [bits[first::step].contiguous().view(torch.float32)]


def test_a_long_block_has_the_same_verdict_whether_right_answers_are_spared_or_not(sweep):
    spared, whole = (sweep("beyond 8", long_blocks(0, 1), in_float64=f) for f in (torch.atan, None))
    assert failing(spared) == failing(whole) == {"ordinary": 2**15, "huge": 2**15 - 1}
    assert spared.sweep.runtime.histogram == whole.sweep.runtime.histogram
    assert spared.sweep.valid_in_words == "x < 8.00024"
    assert spared.sweep.inputs_in_words == "196,608 sampled"


def test_parts_add_up_to_the_whole(sweep):
    options = {"in_float64": torch.atan, "possible": 6 * 2**15, "part_of": "whole"}
    parts = [sweep("beyond 8", long_blocks(n, 2), name=f"part{n}", **options) for n in (0, 1)]
    whole = sweep("beyond 8", long_blocks(0, 1), **options).sweep
    ((row, cells),) = Run(cells=parts).sweeps().items()
    assert (row, cells["scripted"][1]) == ("tests/whole-native", whole)
    assert (whole.exhaustive, parts[0].sweep.exhaustive) == (True, False)


def test_diff_shows_a_function_that_got_worse_and_still_passes(sweep):
    good, worse = (Run(cells=[sweep(fault)]) for fault in ("none", "last digit"))
    assert worse.cells[0].status == "pass"
    (change,) = compare(good, worse).changes
    assert change.kind == "drift"
    assert "largest error 0.50 -> " in change.detail
    assert [change.kind for change in compare(worse, good).changes] == ["changed"]
    assert compare(good, good).changes == []


def test_a_float64_reference_that_mpmath_refutes_blames_no_runtime(sweep):
    cell = sweep("none", in_float64=lambda x: x.atan() * 1.0001, in_mpmath=mpmath.atan)
    assert (cell.status, cell.sweep) == ("invalid", None)
    assert "give the Sweep an `in_float64`" in cell.message


def test_a_formula_of_another_function_is_refused(sweep):
    cell = sweep("none", function=torch.nn.GELU("tanh"), in_float64=torch.nn.GELU())
    assert (cell.status, "Make them the same function" in cell.message) == ("invalid", True)


def test_the_true_result_passes_where_pytorch_has_lost_it_in_float64_too(sweep):
    inputs = [torch.tensor([2.0**40 + 2.0**20, 2.0**41, 2.0**42])]
    options = {"inputs": lambda: inputs, "function": torch.sinc}
    assert sweep("zeros", **options).status == "mismatch"
    assert sweep("zeros", **options, in_float64=torch.zeros_like).status != "mismatch"


@pytest.mark.parametrize(
    ("inputs", "function", "complaint"),
    [
        (torch.float16, lambda x: x.softmax(0), "depends on the others"),
        (torch.float16, torch.frexp, "one real tensor"),
        (torch.float32, torch.exp, "too many values"),
        (lambda: [torch.ones(2, 2)], torch.exp, "flat tensor"),
        (lambda: [torch.linspace(1, 2, 2**16).half()], torch.exp, "come twice"),
        (lambda: [torch.ones(1), torch.ones(1)], torch.exp, "come twice"),
        (list, torch.exp, "no inputs"),
        (lambda: [torch.ones(2).double()], torch.exp, "up to 32 bits"),
    ],
)
def test_what_cannot_be_swept_is_refused(sweep, inputs, function, complaint):
    cell = sweep("none", inputs, function)
    assert (cell.status, complaint in cell.message) == ("invalid", True), cell.message


def test_triage_gets_the_worst_input_in_a_call_of_the_same_size(make_engine):
    engine, job = make_engine(), job_of(lambda: (torch.atan, Sweep(torch.float16, width=4096)))
    cell = engine.evaluate(job, spec_of(FLAWED, fault="one input")).cell
    ((x,),) = failing_call(engine.subject(job), cell.worst_vector).calls
    assert x.tolist() == [3.140625] * 4096
