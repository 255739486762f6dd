"""Links are learnt from cells, and verdicts come only from cells that ran."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from made_runs import cell, cli, run, saved
from runparity._cases.suites import find_rows
from runparity._coverage import report
from runparity._coverage.__main__ import main as update_index
from runparity._runs.operator_index import Index, shipped_index

MIL = "".join(
    f'tensor<fp16, [2]> y = {name}(x = x)[name = string("y")];\n'
    for name in ("mul", "mul", "softmax", "gather", "tile", "const")
)
MUL, BLOCK = ["aten.mul.Tensor"], ["aten.mul.Tensor", "aten.softmax.int"]
CELLS = [
    cell("mul", "mismatch", "sim", ops=MUL, lowered_ops=["mul"], execution="simulated"),
    cell("mul", "pass", "sim", "float16", ops=MUL, lowered_ops=["mul"], execution="simulated"),
    cell("mul", "unsupported", "npu", ops=MUL),
    cell("block", "pass", "sim", ops=BLOCK, lowered_ops=["mul", "softmax"]),
    cell("block", "pass", "npu", ops=BLOCK, retried=True),
    cell("index", "compiled", "sim", ops=["aten.index.Tensor"], lowered_ops=["gather"]),
    cell("index", "skipped", "npu"),
]


@pytest.fixture
def coverage(tmp_path, monkeypatch):
    index = Index()
    index.learn(run(*CELLS))
    (tmp_path / "index.json").write_text(index.as_json())
    monkeypatch.setattr(report, "shipped_index", lambda: tmp_path / "index.json")
    monkeypatch.chdir(tmp_path)
    saved(run(*CELLS), tmp_path / "run")

    def ask(*options, text=MIL):
        (tmp_path / "dump").write_text(text)
        result = cli("coverage", "dump", *options)
        if "--json" not in options:
            return [" ".join(line.split()) for line in result.output.splitlines()]
        answer = json.loads(result.output)
        return answer | {"operators": {each["name"]: each for each in answer["operators"]}}

    return ask


def test_the_table_counts_only_cells_with_a_verdict(coverage):
    lines = coverage("--run", "run")
    assert lines[lines.index("OPERATOR COUNT CASES sim npu") + 1 :][:4] == [
        "simulated",
        "mul 2 2 2/3 ! 1/2 !~",
        "gather 1 1 only compiled not run",
        "softmax 1 1 1/1 1/1 ~",
    ]
    assert "mul: ops/mul, ops/block" in lines
    assert "sim: mismatch in ops/mul-float32" in lines
    assert lines[lines.index("Nothing covers:") + 1 :][:2] == ["tile 1", ""]
    assert "Cases cover 3 of 4 operators." in lines


def test_the_json_has_every_case_and_verdict(coverage):
    answer = coverage("--run", "run", "--json")
    mul = answer["operators"]["mul"]
    assert mul["cases"] == ["ops/mul-float16", "ops/mul-float32", "ops/block-float32"]
    assert mul["alone_in"] == mul["cases"][:2]
    assert mul["verdicts"]["npu"] == {"unsupported": 1, "pass": 1, "not run": 1}
    assert answer["verdicts"]["ops/block-float32"]["npu"]["marks"] == ["retried"]
    assert answer["uncovered"] == ["tile"]


def test_without_a_run_nothing_passes(coverage, tmp_path):
    (tmp_path / "runparity.toml").write_text('baseline = "known.toml"')
    (tmp_path / "known.toml").write_text(
        '[[failure]]\ncell = "ops/mul-fp16-tvm-llvm"\nvectors.huge = {status = "crash"}'
    )
    lines = coverage("--runner", "tvm-llvm", "--runner", "iree-cpu")
    assert "mul 2 2 1 known ! not run" in lines
    assert "tvm-llvm: known crash in ops/mul-float16" in lines
    assert "no verdicts without --run" in lines[-1]
    answer = coverage("--json")
    assert "pass" not in json.dumps([answer, lines])
    assert answer["operators"]["mul"]["known_failures"] == {"tvm-llvm": {"crash": 1}}


def test_runs_add_cases_and_a_later_verdict_stands(coverage, tmp_path):
    later = [cell("mine", "pass", "sim", ops=["aten.repeat.default"], lowered_ops=["tile"])]
    later += [cell("mul", "pass", "sim"), cell("block", "incomplete", "sim")]
    saved(run(*later), tmp_path / "later")
    answer = coverage("--run", "run", "--run", "later", "--json")
    assert answer["uncovered"] == []
    assert answer["operators"]["mul"]["verdicts"]["sim"] == {"pass": 3}


def test_a_refusal_counts_against_the_operator_that_was_never_lowered(coverage):
    text = "%0 = torch.aten.mul.Tensor %x, %x : !torch.vtensor<[2],f32>"
    answer = coverage("--run", "run", "--json", text=text)
    assert answer["operators"]["torch.aten.mul.Tensor"]["verdicts"]["npu"]["unsupported"] == 1


def test_a_fused_kernel_is_covered_only_if_all_its_parts_are(coverage, tmp_path):
    saved(run(cell("add", ops=["aten.add.Tensor"], lowered_ops=["relax.add"])), tmp_path / "tvm")
    lines = coverage("--run", "tvm", text="@T.prim_func\ndef fused_add1_rope(): pass")
    assert "fused_add1_rope not called no case for its rope" in lines
    assert "Cases cover 0 of 1 operator." in lines


def test_a_fused_kernel_passes_only_if_all_its_parts_ran(coverage, tmp_path):
    cells = [
        cell(name, status, ops=[f"aten.{name}.default"], lowered_ops=[f"relax.{name}"])
        for name, status in (("add", "pass"), ("exp", "incomplete"))
    ]
    saved(run(*cells), tmp_path / "tvm")
    text = "@T.prim_func\ndef fused_add_exp(): pass"
    assert "fused_add_exp not called 2 partly run" in coverage("--run", "tvm", text=text)
    (kernel,) = coverage("--run", "tvm", "--json", text=text)["operators"].values()
    assert kernel["parts_not_run"] == {"npu": ["relax.exp"]}


def test_a_pass_does_not_carry_over_to_another_case_of_its_name(coverage, tmp_path):
    saved(run(cell("net", "pass", "a", ops=MUL, lowered_ops=["mul"])), tmp_path / "old")
    new = cell("net", "mismatch", "b", ops=["aten.repeat.default"], lowered_ops=["tile"])
    saved(run(new), tmp_path / "new")
    answer = coverage("--run", "old", "--run", "new", "--json")
    assert answer["operators"]["tile"]["verdicts"] == {"b": {"mismatch": 1}}
    assert "ops/net-float32" not in answer["operators"]["mul"]["cases"]
    assert "1 of the cells in old" in answer["notes"][0]


def test_a_run_of_some_vectors_says_so(coverage, tmp_path):
    saved(run(*CELLS, selection={"vectors": ["ordinary"]}), tmp_path / "some")
    assert "some ran only vectors of class ordinary." in coverage("--run", "some")


def test_options_narrow_the_answer(coverage):
    lines = coverage("--run", "run", "--op", "mul", "--dtype", "fp16", "--runner", "SIM")
    assert [line for line in lines if line.startswith("ops/")] == [
        "ops/mul-float16 0 pass (simulated)"
    ]
    assert "Did you mean 'softmax'?" in coverage("--op", "softmx")[-1]
    assert "unknown runner in the runs" in coverage("--run", "run", "--runner", "tvm-llvm")[-1]
    assert "there is no run" in coverage("--run", "absent")[-1]


def test_the_index_is_updated_from_runs_and_keeps_only_rows_that_exist(tmp_path):
    file = tmp_path / "index.json"
    for runner, lowered in (("a", "mul"), ("b", "relax.multiply")):
        cells = [cell(name, runner=runner, ops=MUL, lowered_ops=[lowered]) for name in ("mul", "x")]
        folder = saved(run(*cells), tmp_path / runner)
        assert CliRunner().invoke(update_index, [str(folder), f"--index={file}"]).exit_code == 0
    assert Index.load(file).rows == {
        "ops/mul-float32": {"": tuple(MUL), "a": ("mul",), "b": ("relax.multiply",)}
    }


def test_the_shipped_index_names_only_rows_that_exist():
    rows = Index.load(shipped_index()).rows.keys()
    existing = {row.id for row in find_rows({row.partition("/")[0] for row in rows})[0]}
    assert not rows - existing, "Run: python -m runparity._coverage"
    assert shipped_index().stat().st_size < 500_000


def test_the_shipped_index_answers_without_torch(tmp_path):
    (tmp_path / "model.mil").write_text(MIL)
    command = [sys.executable, "-Ximporttime", "-m", "runparity", "coverage", "model.mil"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "mul: ops/" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"torch", "pytest", "coremltools"}


def test_an_inconclusive_cell_vouches_for_nothing_and_puts_a_pass_in_doubt(coverage, tmp_path):
    later = [cell("block", "inconclusive", runner, ops=BLOCK) for runner in ("sim", "npu")]
    saved(run(*later), tmp_path / "later")
    assert "softmax 1 1 inconclusive inconclusive" in coverage("--run", "run", "--run", "later")
