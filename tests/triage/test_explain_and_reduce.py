"""The three commands, on a third party's runner that acts out faults."""

import contextlib
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

from harness import runparity
from runparity import Run, UsageError
from runparity._api.records import Environment
from runparity._cli.main import main
from runparity._engine.engine import Engine
from runparity._engine.settings import EngineSettings
from runparity._graph.literals import Literals
from runparity._runs.secrets import Secrets
from runparity._setup.config import load_config
from runparity._setup.options import RunOptions
from runparity._setup.runners import resolve_runner
from runparity._triage import answers, reproductions
from runparity._triage.inquiry import Inquiry
from runparity._triage.script import Check, check_script
from runparity._triage.target import find_target
from runparity._workers.pool import Pool

DATA = Path(__file__).parent / "data"
CASES, FAULTY = DATA / "buried.py", f"{DATA / 'faulty_runners.py'}:Faulty"
STACK = "buried/stack[short]-float16"


@pytest.fixture(scope="module")
def workers():
    pool = Pool()
    with Engine(EngineSettings(cache_size=0), pool) as engine:
        yield engine, pool, resolve_runner(FAULTY, load_config(None), pool)


@pytest.fixture
def call(workers, monkeypatch, tmp_path):
    """The command line, on workers that the tests share: starting them is most of the cost."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(DATA)])
    monkeypatch.setattr(
        answers,
        "open_inquiry",
        lambda target: contextlib.nullcontext(Inquiry(*workers, target, ())),
    )
    # A child process could not hand its workers on.
    monkeypatch.setattr(answers, "guarded", lambda work: work())

    def invoke(verb, name, *more, source=CASES, status=0):
        words = [verb, str(source), "-k", name, "--runner", FAULTY, *more]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in more else result.output

    return invoke


@pytest.fixture
def write_script(call, monkeypatch):
    """Without the command's own run of the script, which would import torch again."""
    monkeypatch.setattr(reproductions, "check_script", lambda *_: Check(1, True, ""))
    return lambda name: call("repro", name, "--time-budget", "0", "--json")


def exit_of(script):
    try:
        runpy.run_path(script)
    except SystemExit as request:
        return request.code
    return 0


def test_explain_names_the_operator_with_the_users_module_and_line(call):
    found = call("explain", STACK, "--json")
    culprit = found["culprit"]
    assert (culprit["op"], culprit["module"]) == ("aten.add.Tensor", "blocks.2")
    assert (culprit["file"], culprit["code"]) == (str(CASES), "return torch.add(x, y, alpha=3)")
    assert (found["cause"], found["method"]) == ("operator", "exposing")
    assert [layer["status"] for layer in found["layers"]] == ["pass"] * 11 + ["mismatch"]


def test_explain_cuts_the_graph_where_exposing_hides_the_fault(call):
    found = call("explain", "fused", "--json")
    assert (found["cause"], found["method"]) == ("combination", "cutting")
    assert [step["op"] for step in found["involved"]] == ["aten.neg.default", "aten.cos.default"]


def test_explain_tells_error_that_only_builds_up(call):
    text = call("explain", "drift")
    assert "First over its allowance: aten.mul.Tensor" in text
    assert "The error builds up" in text
    assert "of 40 layers are shown" in text


@pytest.mark.parametrize(
    ("name", "op", "note"),
    [
        ("crash", "aten.erf.default", ""),
        ("refusal", "aten.cumsum.default", ""),
        ("layout", "aten.abs.default", ""),
        ("dynamic", "aten.sinh.default", "only with dynamic shapes"),
        pytest.param("awkward", "aten.add.Tensor", "", marks=pytest.mark.slow),
    ],
)
def test_explain_finds_each_kind_of_fault(call, name, op, note):
    found = call("explain", name, "--json")
    assert (found["culprit"]["op"], found["cause"]) == (op, "operator")
    assert note in " ".join(found["notes"])


def test_a_lost_write_to_a_buffer_is_shown_by_predicting_the_answer(call):
    found = call("explain", "state", "--json")
    assert (found["culprit"]["op"], found["cause"]) == ("aten.add_.Tensor", "state")


def test_an_operator_that_spoils_anothers_result_takes_the_blame(call):
    found = call("explain", "spoilt", "--json")
    assert (found["culprit"]["op"], found["cause"]) == ("aten.acos.default", "combination")


def test_the_source_of_a_quantised_model_is_the_users(call):
    culprit = call("explain", "traced", "--json")["culprit"]
    assert (culprit["op"], culprit["file"]) == ("aten.add.Tensor", str(CASES))


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("buried/stack[long]-float32", ["aten.add.Tensor"]),
        ("refusal", ["aten.cumsum.default"]),
        ("fused", ["aten.neg.default", "aten.cos.default"]),
    ],
)
def test_a_large_model_gets_cheap_trials_first(call, monkeypatch, name, ops):
    monkeypatch.setattr("runparity._triage.inquiry._MANY_NODES", 0)
    found = call("explain", name, "--json")
    assert [step["op"] for step in found["involved"]] == ops
    assert found["trials"] <= 3 or len(ops) > 1


def test_reduce_writes_a_small_case_that_fails_alike(call, tmp_path):
    found = call("reduce", STACK, "--json", "--out", "a folder/é.py")
    assert found["after"] == {"operators": 1, "elements": 2}
    assert found["reproduces"]
    assert found["finished"]
    assert "aten.add.Tensor(x, y, alpha=3)" in (tmp_path / "a folder/é.py").read_text()
    assert [path.name for path in (tmp_path / "a folder").iterdir()] == ["é.py"]


def test_reduce_follows_the_same_refusal_and_not_the_next(call):
    assert call("reduce", "refusal", "--json")["ops"] == ["aten.cumsum.default"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ops", "kept"),
    [
        ("crash", ["aten.erf.default"], "SIGKILL"),
        ("fused", ["aten.neg.default", "aten.cos.default"], "cos.default(neg)"),
        ("dynamic", ["aten.sinh.default"], "dynamic_shapes="),
        ("layout", ["aten.abs.default"], "empty_strided"),
    ],
)
def test_reduce_keeps_what_the_failure_needs(call, name, ops, kept):
    assert call("reduce", name, "--json")["ops"] == ops
    assert kept in Path("reduced.py").read_text()


def test_reduce_without_time_writes_the_whole_graph(call):
    found = call("reduce", "state", "--json", "--time-budget", "0")
    assert found["after"] == found["before"]
    assert found["reproduces"]
    assert not found["finished"]
    assert "calls=[" in Path("reduced.py").read_text()


@pytest.mark.parametrize("name", [STACK, "state", "dynamic", "layout"])
def test_the_script_fails_exactly_while_the_defect_is_there(
    write_script, name, monkeypatch, capsys
):
    assert not write_script(name)["standalone"]
    assert "The defect is there" in exit_of("repro.py")
    printed = capsys.readouterr().out
    release = torch.__version__.partition("+")[0]
    assert all(word in printed for word in ("expected:", "actual:", f"torch {release}"))
    monkeypatch.setenv("FAULTS_ARE_FIXED", "1")
    assert exit_of("repro.py") == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crash", "drift", "awkward"])
def test_repro_runs_its_script(call, name):
    # The drift is one value's luck in rounding.
    more = ["--time-budget=60", "--real-values"] if name == "drift" else ["--time-budget=0"]
    found = call("repro", name, "--json", *more)
    assert found["reproduces"]
    assert found["exit_status"] != 0


@pytest.mark.parametrize("verb", ["explain", "reduce", "repro"])
def test_a_passing_cell_is_said_to_pass(call, verb, tmp_path):
    assert "buried/fine-native-faulty passes" in call(verb, "fine")
    assert not [*tmp_path.iterdir()]


def test_a_cell_of_a_stored_run(call, tmp_path):
    cell = {"id": "buried/fine-native-faulty", "case": "fine", "dtype": "native", "status": "crash"}
    cell |= {"runner": "faulty", "environment": "e1", "source": str(CASES)}
    run = Run.model_validate({"environments": {"e1": {"selector": FAULTY}}, "cells": [cell]})
    (tmp_path / "results.json").write_text(run.model_dump_json())
    text = call("explain", cell["id"], source=tmp_path)
    assert "passes" in text
    assert "In the stored run it was crash" in text
    assert "has changed" not in text

    run.cells[0].case_digest = "another"
    (tmp_path / "results.json").write_text(run.model_dump_json())
    assert "The case has changed since" in call("explain", cell["id"], source=tmp_path)


def test_a_stored_cell_is_judged_within_the_limits_of_its_run(tmp_path):
    cell = {"id": "buried/fine-native-r", "case": "fine", "dtype": "native", "status": "timeout"}
    cell |= {"runner": "r", "source": str(CASES)}
    run = Run(selection={"cell_timeout": 5.0, "memory_limit": "1GB"}, cells=[cell])
    (tmp_path / "results.json").write_text(run.model_dump_json())
    target = find_target(str(tmp_path), "", RunOptions(memory_limit="2GB"))
    assert target.judging_words() == ["--cell-timeout", "5.0", "--memory-limit", "2GB"]


def test_the_script_runs_on_a_toolchain_that_pip_did_not_install(write_script, monkeypatch):
    write_script("layout")
    script = Path("repro.py")
    script.write_text(script.read_text().replace("for name in [", 'for name in ["source-tree", '))
    monkeypatch.setenv("FAULTS_ARE_FIXED", "1")
    assert exit_of("repro.py") == 0


@pytest.mark.parametrize(
    ("build", "reproduces"),
    [("import absent", False), ("absent()", False), ("raise RuntimeError('no kernel')", True)],
)
def test_a_slip_in_the_bare_calls_does_not_pass_for_the_failure(tmp_path, build, reproduces):
    (tmp_path / "repro.py").write_text(f"print('Building', flush=True)\n{build}")
    column = SimpleNamespace(secrets=Secrets(Environment(), {}))
    inquiry = SimpleNamespace(
        spec=SimpleNamespace(python=None, path=[]),
        cell=SimpleNamespace(status="unsupported", message="no kernel"),
        engine=SimpleNamespace(settings=EngineSettings(), column=lambda _: column),
        outcome=SimpleNamespace(environment=Environment()),
    )
    assert check_script(tmp_path / "repro.py", inquiry).reproduces == reproduces


def test_no_file_is_replaced_unasked(call, tmp_path):
    (tmp_path / "reduced.py").write_text("mine")
    assert "not runparity's" in call("reduce", "crash", "--overwrite", status=2)
    assert "End it in .py" in call("repro", "crash", "--out", "x.txt", status=2)
    assert "not runparity's" in call(
        "reduce", "crash", "--out", str(CASES), "--overwrite", status=2
    )
    assert (tmp_path / "reduced.py").read_text() == "mine"


@pytest.mark.parametrize("size", [0, 3, 60, 300])
@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "int64", "bool", "complex64"]
)
def test_tensors_are_written_bit_for_bit(tmp_path, dtype, size):
    special = torch.tensor([-0.0, float("inf"), 1e-40], dtype=torch.float64)
    values = torch.cat([special, torch.arange(2 * size).double().sin() * 1e3])[: 2 * size]
    values = values.nan_to_num(posinf=2.0**62) if dtype == "int64" else values
    tensor = values.to(getattr(torch, dtype)).reshape(size, 2).t()
    literals = Literals(tmp_path / "t.py")
    spelled = literals(tensor)
    files = literals.write(f"import pathlib, torch\n{literals.prelude()}\nt = {spelled}")
    read = runpy.run_path(files[0])["t"]
    assert len(files) == 1 + (size == 300)
    assert (read.dtype, read.shape) == (tensor.dtype, tensor.shape)
    if size:
        assert read.stride() == tensor.stride()
        assert read.contiguous().view(torch.uint8).equal(tensor.contiguous().view(torch.uint8))


def test_a_tensor_subclass_is_refused_in_words(tmp_path):
    class Packed(torch.Tensor):
        pass

    with pytest.raises(UsageError, match="a weight is a Packed"):
        Literals(tmp_path / "t.py")(torch.ones(2).as_subclass(Packed))


@pytest.mark.parametrize("verb", ["reduce", "repro"])
def test_overwrite_replaces_only_what_the_command_wrote(call, write_script, tmp_path, verb):
    words = [verb, "refusal", "--time-budget", "0", "--out", "small.py"]
    call(*words)
    assert "give --overwrite" in call(*words, status=2)
    assert "Wrote small.py" in call(*words, "--overwrite")
    (tmp_path / "small.bin").write_text("mine")
    assert "small.bin is not runparity's" in call(*words, "--overwrite", status=2)
    assert (tmp_path / "small.bin").read_text() == "mine"


def test_a_data_file_goes_with_the_script_that_read_it(tmp_path):
    literals = Literals(tmp_path / "small.py")
    literals(torch.arange(1000))
    assert len(literals.write(literals.prelude())) == 2
    Literals(tmp_path / "small.py").write("")
    assert [file.name for file in tmp_path.iterdir()] == ["small.py"]


@pytest.mark.parametrize("verb", ["explain", "reduce", "repro"])
def test_an_inconclusive_cell_is_not_said_to_pass(call, verb):
    assert "is inconclusive, which is no verdict" in call(verb, "unprovable", status=2)


def test_an_inconclusive_layer_takes_no_blame(call):
    found = call("explain", "wrong_after_unprovable", "--json")
    assert [layer["status"] for layer in found["layers"][-2:]] == ["inconclusive", "mismatch"]
    assert (found["cause"], found["culprit"]["node"]) == ("operator", found["layers"][-1]["node"])


def test_an_overwritten_input_is_explained_and_shown(call, write_script, monkeypatch):
    assert call("explain", "overwrite", "--json")["culprit"]["op"] == "aten.atan.default"
    write_script("overwrite")
    assert exit_of("repro.py") == "The defect is there. Input 0 was overwritten."
    monkeypatch.setenv("FAULTS_ARE_FIXED", "1")
    assert exit_of("repro.py") == 0


@pytest.fixture
def in_process(monkeypatch):
    """Runs scripts here. The faults are fixed for those that `is_spared` picks by their text."""

    def install(is_spared=lambda text: False):
        def check(path, *_):
            with monkeypatch.context() as patch:
                if is_spared(path.read_text()):
                    patch.setenv("FAULTS_ARE_FIXED", "1")
                said = exit_of(str(path))
            return Check(int(bool(said)), bool(said), said or "no difference")

        monkeypatch.setattr(reproductions, "check_script", check)

    return install


@pytest.mark.parametrize("verb", ["reduce", "repro"])
def test_a_users_values_are_written_only_on_request(call, in_process, verb):
    in_process()
    weight = torch.tensor(7654.25).numpy().tobytes()
    private = [weight, b"4321.5", b"buried.py", *([b"jane_doe"] if verb == "reduce" else [])]
    for values, more in {"drawn": [], "real": ["--real-values"]}.items():
        words = ["--json", "--time-budget=0", f"--out={values}.py", *more]
        found = call(verb, "confidential", *words)
        assert (found["values"], found["reproduces"]) == (values, True)
        written = b"".join(Path(file).read_bytes() for file in found["files"])
        assert [word for word in private if word in written] == (private if more else [])
        assert str(DATA).encode() not in written


@pytest.mark.parametrize("verb", ["reduce", "repro"])
def test_a_failure_that_needs_a_real_value_gets_no_file_unasked(call, in_process, verb, tmp_path):
    in_process()
    said = call(verb, "one_value", "--time-budget=0", status=1)
    assert "did not come with drawn values" in said
    assert "add --real-values" in said
    assert not [*tmp_path.iterdir()]
    assert "your own weights" in call(verb, "one_value", "--real-values", "--out=real.py")
    assert "1234.5677" in Path("real.py").read_text()


def test_a_shipped_case_keeps_its_values(call):
    words = ["--json", "--time-budget=0"]
    found = call("reduce", "ops/add_alpha-float32", *words, source="ops")
    assert (found["values"], found["reduced_message"]) == ("shipped", found["message"])


def test_repro_falls_back_on_the_last_script_that_failed(call, in_process):
    in_process(lambda text: "aten.tanh" not in text)
    found = call("repro", "buried/stack[short]-float32", "--json")
    assert (found["reproduces"], found["values"]) == (True, "drawn")
    assert 1 < found["after"]["operators"] < found["before"]["operators"]
    assert "UNCONFIRMED" not in Path("repro.py").read_text()
    assert "The defect is there" in exit_of("repro.py")


def test_a_script_that_was_never_seen_to_fail_says_so(call, in_process):
    in_process(lambda text: True)
    assert "marked as unconfirmed" in call("repro", "layout", "--time-budget=0", status=1)
    text = Path("repro.py").read_text()
    assert "# UNCONFIRMED. Where it was written, it did not fail: no difference" in text
    assert 'print("The defect is gone.")' not in text
    call("repro", "layout", "--time-budget=0", "--overwrite", status=1)


def test_a_script_holds_only_the_options_that_the_runner_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runner = f"use = '{DATA / 'faulty_runners.py'}:Licensed'"
    options = "options = {level = 3, api_key = 'sk-4711'}"
    Path("runparity.toml").write_text(f"[runners.licensed]\n{runner}\n{options}")
    status, said = runparity("repro", str(CASES), "--case=fine", "--runner=licensed", cwd=tmp_path)
    assert (status, "Set RUNNER_OPTIONS" in said) == (0, True), said
    text = Path("repro.py").read_text()
    assert ("'level': 3" in text, "sk-4711" in text + said) == (True, False)
    assert "no kernel in .../plan.txt with [option api_key]" in text
    assert exit_of("repro.py") == 125
    assert "the runner's options api_key" in capsys.readouterr().out
