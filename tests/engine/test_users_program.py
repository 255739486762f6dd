"""A toolchain gets the program that the user's own script would give it."""

import copy

import pytest
import torch
from torch import nn

from harness import ROOT, cells_by_case, job_of, runparity
from runparity import Case, Vector
from runparity._base.plugins import registered
from runparity._cases.suites import find_rows
from runparity._engine.packs import can_pack
from runparity._jobs import job_for
from runparity._workers.specs import RunnerSpec

CASES = ROOT / "tests/engine/data/as_written.py"
X = torch.tensor([1.0, 2.0, 3.0])


@pytest.fixture
def evaluate(make_engine):
    rows = {row.case: row for row in find_rows([str(CASES)])[0]}

    def once(name, runner, is_declared=True):
        job = job_for(rows[name])
        job = job if is_declared else job.variant(job.build, "made by a program")
        spec = RunnerSpec(name=runner, selector=runner, target=registered("runners")[runner].value)
        return make_engine().evaluate(job, spec).cell

    return once


class Held(nn.Module):
    def __init__(self):
        super().__init__()
        self.model, self.scale = nn.Sequential(nn.Linear(3, 3)), X + 1
        self.register_buffer("Total", X + 2)

    def forward(self, x, pair):
        self.Total.add_(pair[0] * pair[1]["key"])
        return self.model(x) * self.scale + self.Total


class Doubling(nn.Module):
    def forward(self, values):
        return values.mul_(2)


@pytest.mark.parametrize(
    ("module", "inputs"),
    [
        (nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3)), (X,)),
        (Held(), (X, (X + 1, {"key": X + 2}))),
        (Doubling(), (X,)),
    ],
)
def test_the_program_is_that_of_a_plain_export(make_engine, module, inputs):
    def facts(program):
        stacks = [list(n.meta.get("nn_module_stack", {}).values()) for n in program.graph.nodes]
        held = list(program.state_dict), list(program.constants)
        return program.graph_module.code, str(program.graph_signature), held, stacks

    ours = make_engine().subject(job_of(lambda: (module, inputs))).exported
    with torch.no_grad():
        assert facts(ours) == facts(torch.export.export(copy.deepcopy(module), inputs))


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize(
    ("name", "runner"),
    [
        pytest.param("write_through_view", "openvino-cpu", marks=pytest.mark.openvino),
        ("fake_quantised", "onnxruntime-cpu"),
    ],
)
def test_what_fails_only_after_a_reload_passes(evaluate, name, runner, is_declared):
    cell = evaluate(name, runner, is_declared)
    assert (cell.status, cell.notes) == ("pass", [])


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="confirmed bare on 2.13")
def test_inductor_is_seen_to_read_its_own_writes(evaluate):
    assert evaluate("shifted_in_place", "torch-inductor").status == "mismatch"


@pytest.mark.executorch
def test_xnnpack_is_seen_to_fail_on_numbered_modules(evaluate):
    for is_declared in (True, False):
        cell = evaluate("numbered_modules", "executorch-xnnpack", is_declared)
        assert (cell.status, "0_weight_fused_bn" in cell.message) == ("error", True)


def test_names_that_a_pack_would_hide_keep_a_case_out_of_it(make_engine):
    def packs(module):
        return can_pack(make_engine().subject(job_of(lambda: (module, (X,)))))

    assert packs(nn.Linear(3, 3))
    assert not packs(nn.Sequential(nn.Linear(3, 3)))


@pytest.mark.parametrize(
    ("runner", "status"),
    [
        ("onnxruntime-cpu", "pass"),
        pytest.param("executorch-portable", "pass", marks=pytest.mark.executorch),
        pytest.param("iree-cpu", "pass", marks=pytest.mark.iree),
        pytest.param("coreai-cpu", "pass", marks=pytest.mark.coreai),
        pytest.param("coreml-sim", "unsupported", marks=pytest.mark.coreml),
    ],
)
def test_a_write_to_an_input_is_judged(evaluate, runner, status):
    assert evaluate("added_in_place", runner).status == status


def test_a_case_that_a_worker_builds_otherwise_is_reloaded_and_says_so(evaluate):
    cell = evaluate("another_factor_each_time", "torch-eager")
    assert cell.status == "pass"
    assert cell.notes[0].startswith("the runner got a saved and reloaded export")


@pytest.mark.openvino
def test_a_failure_that_comes_of_loading_a_pt2_says_so(tmp_path):
    class Update(nn.Module):
        def forward(self, table, x):
            copy = table.clone()
            copy[2][1:3] = x
            return copy

    inputs = torch.arange(60.0).reshape(4, 5, 3), -torch.ones(2, 3)
    torch.export.save(torch.export.export(Update(), inputs), tmp_path / "update.pt2")
    arguments = ["update.pt2", "--runner=openvino-cpu", "--out=run"]
    status, output = runparity("check", *arguments, cwd=tmp_path)
    (cell,) = cells_by_case(tmp_path / "run").values()
    assert (status, cell.status) == (1, "mismatch")
    assert "loading the program from a .pt2 file is the cause" in " ".join(output.split())
    status, output = runparity("repro", "run", "--time-budget=0", "--out=bug.py", cwd=tmp_path)
    assert (status, "it shows the failure" in output) == (0, True), output


def test_a_program_with_a_guard_on_its_sizes_can_be_called(make_engine):
    def halves(rows):
        return sum(rows.chunk(2))

    def build():
        sizes = ({0: torch.export.Dim.AUTO},)
        return Case(halves, [Vector("ordinary", torch.ones(8, 3))], dynamic_shapes=sizes)

    program = make_engine().subject(job_of(build)).exported
    for each in (program, program.run_decompositions()):
        assert each.module()(torch.ones(6, 3))[0].equal(torch.full((3, 3), 2.0))
