"""The rows of `rewrites` are sound, and find what they were written for."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from harness import build_row
from runparity._cases.suites import find_rows
from runparity._jobs import job_for
from runparity._setup.config import Config
from runparity._setup.runners import resolve_runner


@pytest.fixture(scope="module")
def rows():
    return {row.case: row for row in find_rows(["rewrites"])[0]}


def test_every_row_aims_at_a_pass_and_runs_in_pytorch(rows):
    families = Counter(row.definition.tags[0] for row in rows.values())
    assert families.total() - families["constant"] - families["channels_last"] >= 600
    for row in rows.values():
        assert row.definition.tags[1:], row.id
        # Control flow is compiled even in eager mode, which takes seconds.
        if row.definition.tags[0] != "control":
            built = build_row(row)
            with torch.no_grad():
                assert built.module(*built.example.calls[0]) is not None, row.id


def test_variations_change_what_they_name(rows):
    def run(name):
        built = build_row(rows[name])
        inputs = built.example.calls[0]
        return inputs, built.module(*inputs), list(built.module.parameters())

    assert run("conv_then_softmax[unequal]")[0][0].shape == (2, 6, 5, 8)
    assert run("conv_residual[channels_last]")[0][0].stride(1) == 1
    assert run("channels_times_conv[given]")[2] == []
    after, before = run("conv_relu[exposed]")[1]
    assert torch.equal(after, before.relu())
    assert (before < 0).any()


def test_derived_rows_hold_constants_and_the_other_layout(rows):
    folded = build_row(rows["constant_sin"])
    assert [tensor.shape for tensor in folded.example.calls[0]] == [(1,)]
    for row in (row for name, row in rows.items() if name.startswith("channels_last_")):
        inputs = build_row(row).example.calls[0]
        assert any(x.is_contiguous(memory_format=torch.channels_last) for x in inputs), row.id


def on(runner, package, name, guilty):
    return pytest.param(
        runner, package, name, guilty, marks=getattr(pytest.mark, runner.split("-")[0])
    )


@pytest.mark.parametrize(
    ("runner", "package", "name", "guilty"),
    [
        on("coreml-sim", "coremltools", "root_of_square", "fuse_pow2_sqrt"),
        on("executorch-xnnpack", "executorch", "add_hardtanh_relu", "FuseActivationPass"),
    ],
)
def test_a_real_defect_goes_with_its_pass(
    rows, make_engine, shared_pool, runner, package, name, guilty
):
    """A fixed defect makes this stale."""
    pytest.importorskip(package)
    engine, job = make_engine(), job_for(rows[name])
    spec = resolve_runner(runner, Config(), shared_pool)
    assert engine.evaluate(job, spec).cell.status == "mismatch"
    passes = engine.column(spec).compiler.passes(
        engine.subject(job).compile_input, engine.new_attempt()
    )
    assert (guilty, True, True) in passes
    assert sum(each.changed for each in passes) < len(passes) / 2
    assert engine.evaluate(replace(job, without=[guilty]), spec).cell.status == "pass"
