"""What tells a later run whether an earlier cell still stands."""

import subprocess
import sys

import torch

from harness import ROOT, SCRIPTED, job_of, spec_of
from runparity import Case, Tolerance, Vector
from runparity._workers import code_digest as harness

X = torch.arange(6.0).reshape(2, 3)


def test_the_environment_states_the_adapter_and_the_limits(make_engine):
    engine = make_engine(repeat=2, cell_timeout=9, job_options={"layers": False})
    environment = engine.column(spec_of(SCRIPTED)).environment
    assert environment.adapter == "scripted.py:Scripted"
    limits = {"cell_timeout": 9, "memory_limit": None, "vectors": [], "repeat": 2}
    assert environment.limits == {**limits, "layers": False}
    with_option = make_engine().column(spec_of(SCRIPTED, diary="d")).environment
    assert len({environment.fingerprint, with_option.fingerprint, ""}) == 3


def test_an_uncached_runner_changes_with_the_helpers_that_it_imports(shared_pool, tmp_path):
    (tmp_path / "npu.py").write_text(
        "import npu_helper, runparity\nclass Npu(runparity.Runner):\n    name = 'npu'\n"
        "    def compile(self, program, folder): ...\n    def load(self, folder): ...\n"
    )

    def identity(helper):
        (tmp_path / "npu_helper.py").write_text(helper)
        return shared_pool.describe_afresh(spec_of(f"{tmp_path / 'npu.py'}:Npu")).identity

    assert identity("FACTOR = 1") == identity("FACTOR = 1") != identity("FACTOR = 22")


def test_the_harness_is_the_core_the_suites_and_the_references():
    folders = {name.partition("/")[0] for name, _ in harness._sources()}
    assert folders >= {"_engine", "_judge", "suites", "references"}
    assert not folders & {"runners", "reports"}


def test_a_case_changes_with_all_that_bears_on_its_verdict(make_engine):
    def digest(module=torch.neg, name="tiny", x=X, category=None, selected=(), **rest):
        case = Case(module, [Vector("first", X), Vector(name, x, category=category)], **rest)
        return make_engine(vectors=selected).subject(job_of(lambda: case)).case_digest

    variants = [
        digest(),
        digest(module=torch.abs),
        digest(name="other", category="tiny"),
        digest(category="huge"),
        digest(x=X + 1),
        digest(tolerance=Tolerance("a reason", atol=1)),
    ]
    assert len(set(variants)) == len(variants)
    assert digest(selected=["ordinary"]) == variants[0]


def test_a_case_has_one_digest_in_every_process():
    script = """
import torch
from harness import job_of
from runparity import Case, Vector
from runparity._engine.subject import Subject
module = lambda x: x * torch.sym_max(x.shape[0], 3) * torch.sym_float(x.shape[0])
case = Case(module, [Vector("a", torch.ones(4))], dynamic_shapes=({0: torch.export.Dim("n")},))
print(Subject(job_of(lambda: case), 600).case_digest)
"""
    command = [sys.executable, "-c", script]
    assert len({subprocess.check_output(command, cwd=ROOT / "tests") for _ in range(2)}) == 1
