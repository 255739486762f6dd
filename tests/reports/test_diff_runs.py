import json
import math

import pytest

from made_runs import MARKUP, cell, cli, inconclusive, run, saved, vector
from runparity import Agreement
from runparity._runs.diff import compare


@pytest.fixture
def diff(tmp_path):
    def invoke(old, new, *options):
        return cli("diff", saved(old, tmp_path / "old"), saved(new, tmp_path / "new"), *options)

    return invoke


def kinds(old, new):
    return [change.kind for change in compare(run(old), run(new)).changes]


@pytest.mark.parametrize(
    ("before", "after", "kind", "exit_code"),
    [
        ("pass", "pass", None, 0),
        ("mismatch", "mismatch", None, 0),
        ("pass", "mismatch", "regressions", 1),
        ("pass", "unsupported", "regressions", 1),
        ("pass", "invalid", "regressions", 1),
        ("mismatch", "pass", "fixes", 0),
        ("mismatch", "crash", "changed", 0),
        ("pass", "skipped", "lost", 1),
        ("pass", "compiled", "lost", 1),
        ("pass", "incomplete", "lost", 1),
        ("mismatch", "skipped", "lost", 1),
        ("mismatch", "invalid", "lost", 1),
        ("compiled", "skipped", "lost", 1),
        ("crash", None, "lost", 1),
        ("skipped", "pass", "added", 0),
        ("pass", "inconclusive", "lost", 1),
        ("mismatch", "inconclusive", "lost", 1),
        ("inconclusive", "compiled", "lost", 1),
        ("inconclusive", "inconclusive", None, 0),
        ("inconclusive", "crash", "regressions", 1),
        ("inconclusive", "pass", "added", 0),
        (None, "pass", "added", 0),
    ],
)
def test_status_changes(diff, before, after, kind, exit_code):
    old, new = (run(*([cell(status=status)] if status else [])) for status in (before, after))
    result = diff(old, new, "--json")
    answer = json.loads(result.output)
    assert [name for name, found in answer.items() if found and name != "ok"] == [kind] * bool(kind)
    assert (result.exit_code, answer["ok"]) == (exit_code, not exit_code)


def test_a_runner_that_only_compiles_can_regress_but_not_be_fixed():
    built, refused = cell(status="compiled"), cell(status="unsupported", stage="compile")
    assert kinds(built, refused) == ["regression"]
    assert kinds(refused, built) == ["changed"]


def test_a_failing_cell_can_regress_in_another_vector():
    old = cell(vectors=[vector("ordinary"), vector("huge", "mismatch")])
    new = cell(vectors=[vector("ordinary", "mismatch"), vector("huge", "mismatch")])
    assert kinds(old, new) == ["regression"]
    assert kinds(new, old) == ["changed"]


def test_dropping_the_failing_vector_is_no_fix():
    old = cell(vectors=[vector("ordinary"), vector("huge", "mismatch")])
    assert kinds(old, cell(vectors=[vector("ordinary")])) == ["lost"]


@pytest.mark.parametrize(
    "now", [{"delegation": {"delegated": 0, "total": 2}}, {"execution": "simulated"}]
)
def test_a_pass_that_no_longer_tests_the_runtime_is_lost(now):
    assert kinds(cell(), cell(**now)) == ["lost"]


@pytest.mark.parametrize(
    ("before", "after", "drifts"),
    [(0.1, 0.8, True), (0.5, 0.95, True), (0.001, 0.01, False), (0.7, 0.8, False), (0.8, 0, False)],
)
def test_drift(before, after, drifts):
    old, new = (cell(vectors=[vector(allowance_used=used)]) for used in (before, after))
    assert kinds(old, new) == ["drift"] * drifts


@pytest.mark.parametrize(("error", "changed"), [(2e-3, False), (5.0, True), (float("nan"), True)])
def test_a_small_mismatch_that_turns_into_garbage_has_changed(error, changed):
    old, new = (cell(vectors=[vector(status="mismatch", max_abs_error=e)]) for e in (1e-3, error))
    assert kinds(old, new) == ["changed"] * changed


def test_a_regression_comes_with_its_context_and_bisect_command(diff):
    def night(status, version, cpu, flag, policy, **fields):
        settings = {
            "hardware": {"cpu": cpu, "features": ["avx2", cpu[-1]]},
            "details": {"flags": flag},
            "policy": policy,
        }
        one = cell("add[a b]", status, execution="emulated", **fields)
        return run(one, version=version, environment={**settings, "host": version})

    old = night("pass", "1.0", "Zen 3", "-O2", "p1", recipe="plain", inputs_digest="a")
    new = night("mismatch", "1.2", "Zen 4", "-O3", "p2", recipe="decomposed", inputs_digest="b")
    output = diff(old, new).output
    for text in (
        "npu-sdk: 1.0 -> 1.2",
        "Zen 3 -> Zen 4",
        "features: added 4; dropped 3",
        "-O2 -> -O3",
        "policy: p1 -> p2",
        "recipe: plain -> decomposed",
        "inputs or weights changed",
        "pass -> mismatch (values) [emulated]",
        "runparity bisect ops --case 'add[a b]' --dtype float32 --runner npu --good 1.0 --bad 1.2",
    ):
        assert text in output
    assert "host" not in output


def test_another_package_is_bisected_when_the_runtime_did_not_change():
    old, new = (
        run(cell(status=status), environment={"versions": {"npu-sdk": "1.0", "torch": torch}})
        for status, torch in (("pass", "2.12"), ("crash", "2.13"))
    )
    (change,) = compare(old, new).changes
    assert change.bisect[-6:] == ["--package", "torch", "--good", "2.12", "--bad", "2.13"]


def test_with_no_new_version_explain_is_offered_and_text_stays_text(diff):
    output = diff(run(cell(MARKUP)), run(cell(MARKUP, "error", message=MARKUP))).output
    assert "runparity explain ops" in output
    assert output.replace("\n", "").isprintable()


def test_one_class_of_vector_can_be_compared_alone(diff):
    old = run(cell(vectors=[vector("ordinary"), vector("huge")]))
    new = run(cell(vectors=[vector("ordinary"), vector("huge", "mismatch")]))
    assert diff(old, new, "--vectors", "Ordinary").exit_code == 0


def test_a_class_that_neither_run_has_is_no_good_news(diff):
    night = run(cell(vectors=[vector("ordinary")]))
    result = diff(night, night, "--vectors", "tiny")
    assert result.exit_code == 2
    assert "neither run has a vector of class tiny" in result.output


def test_the_commands_leave_out_a_vector_that_failed_before():
    old = cell(vectors=[vector("huge", "mismatch"), vector("tiny")])
    new = cell(vectors=[vector("huge", "mismatch"), vector("tiny", "mismatch")])
    (change,) = compare(run(old), run(new, version="2.0")).changes
    assert change.bisect[-6:] == ["--vectors", "tiny", "--good", "1.0", "--bad", "2.0"]
    assert change.explain[-2:] == ["--vectors", "tiny"]


@pytest.mark.parametrize(
    ("selection", "options"), [({"vectors": ["tiny"]}, []), ({}, ["--vectors", "tiny"])]
)
def test_the_commands_keep_to_the_vectors_that_were_compared(diff, selection, options):
    old = run(cell(vectors=[vector("tiny")]), selection=selection)
    new = run(cell(vectors=[vector("tiny", "mismatch")]), selection=selection, version="2.0")
    assert "--vectors tiny --good 1.0 --bad 2.0" in diff(old, new, *options).output


def wrong(**fields):
    usual = {"wrong_elements": 1, "non_finite_errors": 0, "max_abs_error": 1.0, "output": 0}
    return cell(vectors=[vector(status="mismatch", **{**usual, **fields})])


def got(value):
    return {"index": [0], "expected": 1.0, "actual": value, "error": math.inf, "allowance": 0.1}


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        ({}, {"wrong_elements": 99}, "wrong elements grew from 1 to 99"),
        ({"wrong_elements": 99}, {}, "wrong elements fell from 99 to 1"),
        ({}, {"non_finite_errors": 1}, "NaN and infinities grew from 0 to 1"),
        ({}, {"output": 1}, "first wrong output 0 -> 1"),
        ({"step": 3}, {"step": 0}, "first wrong call 3 -> 0"),
        ({"worst": got(math.inf)}, {"worst": got(math.nan)}, "inf -> nan"),
        (
            {"max_abs_error": math.inf, "max_finite_error": 1.0},
            {"max_abs_error": math.inf, "max_finite_error": 50.0},
            "largest error grew from 1 to 50",
        ),
        (
            {"kind": "structure", "message": "expected float32[2], got float32[3]"},
            {"kind": "structure", "message": "expected float32[2], got float32[4]"},
            "float32[4]",
        ),
    ],
)
def test_a_mismatch_that_changed_within_its_kind(old, new, detail):
    (change,) = compare(run(wrong(**old)), run(wrong(**new))).changes
    assert change.kind == "changed"
    assert detail in change.detail


def test_rounding_and_varying_garbage_are_no_change():
    nan = {"kind": "special-values", "non_finite_errors": 1, "max_abs_error": math.inf}
    assert kinds(wrong(**nan, max_finite_error=0), wrong(**nan, max_finite_error=1e-7)) == []
    assert kinds(wrong(wrong_elements=96), wrong(wrong_elements=99)) == []


@pytest.mark.parametrize("has_vectors", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("KeyError: 'x'", "TypeError: 'x'", True),
        ("RuntimeError: no kernel", "RuntimeError: out of registers", True),
        ("the worker died of SIGSEGV", "the worker died of SIGABRT", True),
        ("cc exited with status 1", "cc exited with status 2", True),
        ("RuntimeError: error 0x12", "RuntimeError: error 0x14", True),
        ("no kernel for float16", "no kernel for float64", True),
        ("CompilerError:\nno kernel", "CompilerError:\nbad shape", True),
        ("<Node at 0x7f3a12bc4d10> failed", "<Node at 0x55ee00aa1f20> failed", False),
        ("/tmp/tmpab_x1z/m.mlir:12:3: no", "/var/T/tmpq9/m.mlir:140:17: no", False),
        ("tmpk3j_x9ab.mlir, line 9: no", "tmp0zzqwert.mlir, line 110: no", False),
        ("model 3fa85f64-5717-4562-b3fc failed", "model deadbeef-aaaa-bbbb-cccc failed", False),
        ("no kernel\nlog of Monday", "no kernel\nlog of Tuesday", False),
    ],
)
def test_another_exception_or_signal_is_a_change_and_noise_is_not(old, new, changed, has_vectors):
    def failure(message):
        vectors = [vector(status="error", message=message)] * has_vectors
        return cell(status="error", message=message, vectors=vectors)

    assert kinds(failure(old), failure(new)) == ["changed"] * changed


def test_an_edge_vector_that_proves_nothing():
    def beside_a_pass(edge, digest="d"):
        return cell(vectors=[vector(), edge], case_digest=digest)

    now = beside_a_pass(inconclusive("tiny"))
    assert kinds(beside_a_pass(vector("tiny")), now) == ["lost"]
    assert kinds(beside_a_pass(vector("tiny"), digest=""), now) == []
    assert kinds(beside_a_pass(vector("tiny", "mismatch")), now) == ["fix"]
    assert kinds(now, beside_a_pass(vector("tiny", "mismatch"))) == ["regression"]


def test_no_bisection_starts_from_an_inconclusive_cell(diff):
    output = diff(run(cell(status="inconclusive")), run(cell(status="crash"), version="2")).output
    assert "runparity bisect" not in output
    assert "it had no verdict" in output


def test_what_format_1_did_not_record_is_compared_only_when_both_runs_have_it():
    def night(tag):
        facts = dict.fromkeys(("adapter", "fingerprint", "harness"), tag)
        return run(cell(), environment={**facts, "limits": {"repeat": 1}})

    assert compare(run(cell()), night("a")).environments == {}
    assert compare(night("a"), night("b")).environments == {
        "npu": ["the runner's class: a -> b", "the runner's code, options or toolchain changed"]
    }


@pytest.mark.parametrize(
    ("was", "now"), [("npu@1.0", "npu@2.0"), ("npu@1.0", "npu"), ("npu", "npu@2.0")]
)
def test_two_releases_of_a_runner_are_one_column(was, now):
    old = run(cell(runner=was), cell("mul", runner=was))
    new = run(cell(runner=now), cell("mul", "crash", now), version="2.0")
    comparison = compare(old, new)
    (change,) = comparison.changes
    assert (change.kind, change.id) == ("regression", f"ops/mul-float32-{now}")
    assert change.bisect[-4:] == ["--good", "1.0", "--bad", "2.0"]
    assert comparison.environments == {now: ["npu-sdk: 1.0 -> 2.0"]}


def test_a_release_that_both_runs_have_is_compared_with_itself():
    old, new = run(cell(runner="npu@1.0"), cell(status="crash")), run(cell(status="crash"))
    assert [(c.kind, c.runner) for c in compare(old, new).changes] == [("lost", "npu@1.0")]


def test_a_fix_stays_one_when_its_figures_improve_too():
    def with_top1(status, value):
        figure = Agreement(name="top1", value=value, samples=1, predictions=1)
        return cell(vectors=[vector(status=status)], agreement=[figure])

    assert kinds(with_top1("mismatch", 0.0), with_top1("pass", 1.0)) == ["fix"]
