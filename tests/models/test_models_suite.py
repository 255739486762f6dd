"""The models suite as a whole: cheap to collect, the same on every CPU, and never vacuous."""

import os
import subprocess
import sys

import pytest

from harness import build_row, runparity
from runparity import load_run
from runparity._api.records import Declarations
from runparity._cases.flatten import Arguments, Flat
from runparity._cases.suites import find_rows
from runparity._engine.subject import Subject, _make_calls
from runparity._jobs import job_for
from runparity._judge.compare import judge
from runparity._judge.policy import load_policy

DEPLOYED = {
    "llama": "float32",
    "tts": "float16",
    "embedding": "float16",
    "diffusion": "bfloat16",
    "whisper": "float16",
}
ROWS = find_rows(["models"])[0]
REDUCED = [row for row in ROWS if "full" not in row.definition.tags]

COLLECT = """
import sys, torch, torch.ao.quantization.fx._decomposed
from runparity._cases.suites import find_rows

class Refuse(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        raise SystemExit(f"collecting calls {func}")

with Refuse():
    assert find_rows(["models"])[0]
assert "torchao" not in sys.modules
"""

DIGEST = """
from torch.utils._pytree import tree_leaves
from runparity._cases.building import build_case
from runparity._engine.job import Job
from runparity._jobs import job_for
from runparity._base.tensors import digest_of
from runparity._cases.suites import find_rows
for row in find_rows(["models"])[0]:
    if "full" not in row.definition.tags:
        case = build_case(row.case, job_for(row).build)
        state = getattr(case.module, "state_dict", dict)()
        print(row.id, digest_of(tree_leaves([state, [vector.calls for vector in case.vectors]])))
"""


def test_collecting_builds_no_tensor_and_imports_no_torchao():
    subprocess.run([sys.executable, "-c", COLLECT], check=True)


def test_each_case_is_tagged_with_the_family_that_names_it():
    for row in ROWS:
        assert set(row.definition.tags) & set(DEPLOYED) == {row.case.partition("_")[0]}, row.id


@pytest.mark.parametrize("family", DEPLOYED)
@pytest.mark.parametrize("scope", ["block", "model", "full"])
def test_each_family_comes_in_float32_and_its_deployed_dtype(family, scope):
    dtypes = {row.dtype for row in ROWS if {family, scope} <= set(row.definition.tags)}
    assert dtypes >= {"float32", DEPLOYED[family]}


@pytest.mark.slow
def test_every_vector_runs_and_the_tags_tell_the_truth():
    pytest.importorskip("torchao")
    for row in REDUCED:
        case, tags = build_row(row), row.definition.tags
        assert ("dynamic" in tags) == (case.dynamic_shapes is not None), row.id
        assert ("state" in tags) == any(len(v.calls) > 1 for v in case.vectors), row.id
        assert "quantised" in tags or case.unquantised is None, row.id
        signature = Arguments(case.vectors[0].calls[0])
        for vector in case.vectors:
            calls = signature.flatten(vector, "dynamic" in tags).calls
            outputs = _make_calls(Flat(case.module, signature), calls)[-1]
            if vector.category in ("ordinary", "tiny", "boundary"):
                assert all(output.isfinite().all() for output in outputs), (row.id, vector.name)


def test_a_quantised_case_is_skipped_without_torchao(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchao.quantization", None)
    row = next(row for row in ROWS if row.case == "tts_linear_int8")
    with pytest.raises(Exception, match="pip install torchao") as raised:
        Subject(job_for(row), seconds=300)
    assert raised.value.status == "skipped"


def test_the_quantised_decode_fails_a_runtime_that_does_not_quantise():
    subject = Subject(
        job_for(next(row for row in ROWS if row.case == "llama_decode_8da4w")), seconds=300
    )
    rules = load_policy(None).rules(subject.job.id, subject.ops, "any", subject.case.tolerance)
    for vector in subject.vectors:
        unquantised = subject.run_eager(vector, subject.case.unquantised)
        expected = subject.expected(vector, Declarations())
        result = judge(vector.name, vector.category, expected, unquantised, rules, Declarations())
        assert result.status == "mismatch", vector.name


@pytest.mark.slow
def test_inputs_and_weights_do_not_depend_on_the_cpu():
    plain, native = (
        subprocess.check_output([sys.executable, "-c", DIGEST], env=os.environ | extra, text=True)
        for extra in ({"ATEN_CPU_CAPABILITY": "default"}, {})
    )
    assert plain.count("\n") == len(REDUCED)
    assert plain.splitlines() == native.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("family", DEPLOYED)
def test_pytorch_passes_every_cell_and_ordinary_vectors_prove_something(family, tmp_path):
    arguments = ("run", "models", "--tag", family, "--runner", "torch-eager", "--out", "run")
    status, output = runparity(*arguments, cwd=tmp_path)
    assert status == 0, output
    for cell in load_run(tmp_path / "run").cells:
        assert cell.status == "pass", cell.id
        notes = [n for v in cell.vectors if v.category == "ordinary" for n in v.notes]
        assert not [note for note in notes if "nothing" in note], cell.id
