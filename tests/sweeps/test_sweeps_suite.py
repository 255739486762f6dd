"""The shipped sweeps: their inputs, their references, and real kernels."""

import math

import mpmath
import numpy as np
import pytest
import torch
from runparity.suites.sweeps import _inputs

from harness import build_row, spec_of
from runparity import Sweep
from runparity._cases.suites import find_rows
from runparity._jobs import job_for
from runparity._judge.ulps import Truth

ROWS = {row.id.removeprefix("sweeps/"): row for row in find_rows(["sweeps"])[0]}
ONE_OPERAND = {"unary", "activations"}


def test_the_sample_of_float32_has_every_exponent_the_hard_cases_and_no_value_twice():
    bits = np.concatenate([block.numpy().view(np.uint32) for block in _inputs.spread()])
    bits.sort()
    assert len(bits) > 2**24
    assert (bits[1:] != bits[:-1]).all()
    assert np.bincount(bits >> 23).min() >= 2**15
    # The last is the float32 that is nearest to a multiple of pi/2.
    hard = np.array([-0.0, 1, math.pi / 2, -math.inf, 88.72284, 16367173 * 2.0**72], np.float32)
    wanted = hard.view(np.uint32)
    assert (bits[np.searchsorted(bits, wanted)] == wanted).all()


def test_the_parts_hold_every_float32_once(monkeypatch):
    monkeypatch.setattr(_inputs, "_floats", lambda bits: (int(bits[0]), int(bits[-1]) + 1))
    spans = sorted(span for number in range(_inputs.PARTS) for span in _inputs.part(number))
    assert [start for start, _ in spans] + [2**32] == [0] + [end for _, end in spans]


def test_the_float64_references_agree_with_mpmath():
    checked = 0
    for name, row in ROWS.items():
        if not (name.endswith("-bfloat16") and {*row.definition.tags} - {"body"} <= ONE_OPERAND):
            continue
        sweep = build_row(row).vectors
        x = Sweep.every(torch.bfloat16)[3::251].float() * 1.001
        x = x[(x.abs() < 200) & (x > sweep.domain[0]) & (x < sweep.domain[1])]
        truth = Truth([x], sweep.in_float64(x.double()), torch.float32)
        for value, true, unit in zip(x.tolist(), truth.true, truth.unit, strict=True):
            if sweep.in_mpmath and abs(true) < 1e38:
                with mpmath.workprec(500):
                    error = abs(sweep.in_mpmath(mpmath.mpf(value)) - true) / unit
                assert error < 1e-3, (name, value)
                checked += 1
    assert checked > 4000


@pytest.mark.iree
def test_a_real_kernel_is_bounded_and_its_defect_is_placed(make_engine):
    engine, iree = make_engine(), spec_of("runparity.runners.iree:IreeCpu")
    exp, sin = (engine.evaluate(job_for(ROWS[f"{n}-float16"]), iree).cell for n in ("exp", "sin"))
    assert (exp.status, exp.sweep.exhaustive, exp.sweep.runtime.largest < 1) == ("pass", True, True)
    assert (sin.status, sin.worst_vector.name) == ("mismatch", "huge")
    assert any(low < -100 and high > 100 for low, high in sin.sweep.valid)
