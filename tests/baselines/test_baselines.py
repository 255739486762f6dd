import codecs

import pytest

from made_baselines import ENTRY, HARDWARE, accept, cell_of, raised, run_of, verdict, wrong
from runparity import Cell, Environment, UsageError
from runparity._runs.baselines.baseline import Baseline, Scope, other_releases, read_baselines


@pytest.mark.parametrize(
    ("vectors", "expected"),
    [
        ([wrong()], "known"),
        ([wrong(max_abs_error=0.05, wrong_elements=5)], "known"),
        ([wrong(max_abs_error=3.0)], "changed"),
        ([wrong(max_abs_error=float("nan"))], "changed"),
        ([wrong(wrong_elements=500)], "changed"),
        ([wrong(wrong_elements=8, non_finite_errors=6)], "changed"),
        ([wrong(kind="structure")], "changed"),
        ([wrong(status="crash", kind=None, stage="run")], "changed"),
        ([wrong(), wrong("b")], "changed"),
        ([], "fixed"),
        ([wrong(status="skipped")], None),
    ],
)
def test_an_entry_pins_the_failure(vectors, expected):
    assert verdict(ENTRY, cell_of(*vectors)) == expected


@pytest.mark.parametrize(
    ("limit", "applies"),
    [
        ('platform = "Linux"', True),
        ('platform = "linux-aarch64"', False),
        ('cpu_feature = "AVX2"', True),
        ('cpu_feature = "!avx2"', False),
        ('cpu_feature = "avx512f"', False),
        ('seen_with = "0.1"', True),
    ],
)
def test_limits(limit, applies):
    assert verdict(ENTRY + limit, cell_of(wrong())) == ("known" if applies else None)


def test_releases_and_spellings_do_not_matter():
    assert verdict(ENTRY, cell_of(wrong(), runner="npu@3.1")) == "known"
    for spelling in ("fp16", "torch.float16", "FLOAT16"):
        text = ENTRY.replace("float16", spelling).replace("mismatch", "Mismatch")
        assert verdict(text.replace("known", "Known"), cell_of(wrong())) == "known"


def test_stale_entries_are_those_of_the_runs_own_columns():
    assert Baseline({"k": ENTRY}, [Scope("s", "npu")]).stale() == ["s/f-float16-npu"]
    assert Baseline({"k": ENTRY}, [Scope("s", "npu")], ["s/f-float16-npu"]).stale() == []
    assert Baseline({"k": ENTRY}, [Scope("s", "pu"), Scope("t", "npu")]).stale() == []


def test_accept_writes_what_then_matches_in_a_stable_order(tmp_path):
    refused = wrong(status="unsupported", kind=None, stage="compile", max_abs_error=None)
    cells = [cell_of(wrong('é "x"'), case="z"), cell_of(refused, case="b"), cell_of(case="fine")]
    for name, order in (("one.toml", cells), ("two.toml", cells[::-1])):
        assert len(accept(run_of(*order), tmp_path / name).added) == 2
    text = (tmp_path / "one.toml").read_text()
    assert text == (tmp_path / "two.toml").read_text()
    assert [verdict(text, cell) for cell in cells] == ["known", "known", None]
    assert not accept(run_of(*cells), tmp_path / "one.toml").files


def test_accept_keeps_comments_encoding_and_other_entries(tmp_path):
    path = tmp_path / "connus é.toml"
    other = "# for the Mac\n" + ENTRY.replace("\n", '\nplatform = "darwin"\n', 1)
    mine = "# reported upstream\n" + ENTRY.replace("}", "}  # see the tracker")
    mine += 'reason = "bug #12"\n'
    fixed, stale = ENTRY.replace("s/f", "s/g"), ENTRY.replace("s/f", "s/h")
    text = "\n".join(["# ours\n", other, mine, fixed, stale])
    path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    cells = [cell_of(wrong(max_abs_error=7.0)), cell_of(case="g"), cell_of(wrong(), case="a")]
    accepted = accept(run_of(*cells, stale_baseline_entries=["s/h-float16-npu"]), path)
    assert [len(c) for c in (accepted.added, accepted.updated, accepted.removed)] == [1, 1, 2]
    assert path.read_bytes().startswith(codecs.BOM_UTF8 + b"# ours\r\n")
    (after,) = read_baselines([path]).values()
    for kept in (
        other,
        "# reported upstream",
        "bug #12",
        'error 7.0, wrong 2" }  # see the tracker',
    ):
        assert kept in after
    assert "s/g" not in after


def test_accepting_some_vectors_keeps_the_others(tmp_path):
    (tmp_path / "k.toml").write_text(ENTRY)
    accept(run_of(cell_of(wrong("tiny")), selection={"vectors": ["tiny"]}), tmp_path)
    assert verdict((tmp_path / "k.toml").read_text(), cell_of(wrong(), wrong("tiny"))) == "known"


@pytest.mark.parametrize("status", ["incomplete", "compiled"])
def test_a_cell_that_was_not_executed_drops_no_entry(tmp_path, status):
    (tmp_path / "k.toml").write_text(ENTRY)
    accept(run_of(cell_of(wrong(status=status))), tmp_path)
    assert ENTRY in (tmp_path / "k.toml").read_text()


def test_cases_may_differ_only_in_letter_case(tmp_path):
    cells = [cell_of(wrong(), case="T"), cell_of(case="t")]
    accept(run_of(*cells), tmp_path / "k.toml")
    baseline = Baseline(
        read_baselines([tmp_path]), [Scope("s", "npu")], [cell.id for cell in cells]
    )
    for cell in cells:
        baseline.mark(cell, HARDWARE, every_vector_ran=True)
    assert [cell.baseline for cell in cells] == ["known", None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ENTRY.replace("wrong", "wrng"), "s/f-float16-npu: .*Did you mean 'wrong'"),
        (ENTRY.replace("values", "valus"), "Did you mean 'values'"),
        (ENTRY.replace("0.01", "0,01"), "'01' is no figure"),
        (ENTRY.replace("{ a", "{ a.png"), "one failure in quotes"),
        (ENTRY + "seen_with = 1.10", "Put it in quotes"),
        (ENTRY + "defekt = 'x'", "Did you mean 'defect'"),
        ('[[known]]\n"s/f" = ""', "describes no failure"),
        ('[[failure]]\ncell = "s/f"\nvectors.a.stag = "run"', "Did you mean 'stage'"),
        ('[[failure]]\ncell = "f"\nvectors.a.status = "crash"', "'f' is no cell's id"),
        ("format = 4", "Upgrade runparity"),
        ("[[failure", "not valid TOML"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(tmp_path, text, words):
    (tmp_path / "k.toml").write_text(text)
    with pytest.raises(UsageError, match=f"k.toml.*{words}"):
        accept(run_of(cell_of(wrong())), tmp_path / "k.toml")
    assert (tmp_path / "k.toml").read_text() == text


@pytest.mark.parametrize(
    ("source", "adapter", "applies"),
    [
        ("smoke", "runparity.runners.tvm:TvmLlvm", True),
        ("smoke.py", "runparity.runners.tvm:TvmLlvm", False),
        ("smoke", "mine.py:Mine", False),
    ],
)
def test_a_shipped_baseline_excuses_no_namesake(source, adapter, applies):
    baseline = Baseline(read_baselines(None), [Scope("smoke", "tvm-llvm", source, adapter)])
    assert baseline.lists("smoke/add_alpha-native-tvm-llvm") == applies
    assert bool(baseline.stale()) == applies


def test_an_unstable_entry_accepts_only_what_garbage_can_do(tmp_path):
    path, crash = tmp_path / "k.toml", wrong(status="crash", kind=None, stage="run")
    first = cell_of(wrong())
    accept(run_of(first), path, {first.id: [cell_of(wrong(max_abs_error=1e30))]})
    assert verdict(path.read_text(), cell_of(wrong(kind="special-values"))) == "known"
    assert verdict(path.read_text(), cell_of(crash)) == "changed"
    accept(run_of(cell_of(crash)), path)
    assert [verdict(path.read_text(), cell_of(v)) for v in (crash, wrong())] == ["known"] * 2
    for other in (wrong(kind="structure"), wrong(status="error", kind=None, stage="compile")):
        assert verdict(path.read_text(), cell_of(other)) == "changed"
    # One lucky pass drops no entry. Many do.
    passing = cell_of(wrong(status="pass", kind=None))
    assert not accept(run_of(passing), path).removed
    assert accept(run_of(passing), path, {passing.id: [passing] * 6}).removed


def test_a_memory_fault_beside_wrong_values_may_strike_any_vector(tmp_path):
    def crash(name):
        return wrong(name, status="crash", kind=None, stage="run", message="it died of SIGSEGV.")

    path = tmp_path / "k.toml"
    for vectors in ([crash("a"), wrong("b")], [wrong("a"), wrong("b")]):
        accept(run_of(cell_of(*vectors)), path)
        assert verdict(path.read_text(), cell_of(wrong("a"), crash("b"), crash("c"))) == "known"


def test_where_most_vectors_are_unstable_all_are(tmp_path):
    first = cell_of(wrong("a"), wrong("b"), wrong("c"))
    again = cell_of(wrong("a", max_abs_error=1e30), wrong("b", max_abs_error=9.0), wrong("c"))
    accept(run_of(first), tmp_path / "k.toml", {first.id: [again]})
    text = (tmp_path / "k.toml").read_text()
    assert verdict(text, cell_of(wrong("c", max_abs_error=1e20))) == "known"


def test_a_known_failure_does_not_excuse_an_inconclusive_cell():
    assert verdict(ENTRY, cell_of(wrong(status="inconclusive", kind=None))) is None


def test_a_fallback_to_the_same_kernels_is_no_second_runner():
    cells = [cell_of(wrong(), runner=name) for name in ("portable", "delegate")]
    assert run_of(*cells).suspect_rows() == ["s/f-float16"]
    cells[1] = Cell(**cells[1].model_dump() | {"delegation": {"delegated": 0, "total": 1}})
    assert run_of(*cells).suspect_rows() == []


def test_another_release_than_the_baselines_is_named_in_one_line():
    text = ENTRY + 'seen_with = "1.0"'
    known = Baseline({"known.toml": text}, [Scope("s", "npu"), Scope("s", "gpu")]).releases()
    same, other, unknown = (
        [Environment(runner=runner, version=version)]
        for runner, version in [("npu", "1.0"), ("npu", "1.1"), ("gpu", "1.1")]
    )
    assert other_releases(same + unknown, known) == ""
    assert other_releases(other * 2, known).startswith("npu is 1.1, and its baseline is for 1.0. ")


def test_comments_follow_their_entries_into_another_group(tmp_path):
    (path := tmp_path / "k.toml").write_text(
        '# top\n\n# the group\n[[known]]  # its header\nseen_with = "0.9"\n\n# apart\n\n'
        '# fixed soon\n"s/g-float16-npu" = "crash at run"\n'
        '# above\n"s/f-float16-npu".a = "crash at run: # no comment"  # beside\n'
        '[solo]\n# slow\n"s/h-float16-npu" = "why"\n# the end\n'
    )
    accept(run_of(cell_of(wrong()), cell_of(case="g")), path)
    assert path.read_text() == (
        '# top\nformat = 3\n\n# the group\n# its header\n# apart\n[[known]]\nseen_with = "1.0"\n'
        '# above\n"s/f-float16-npu" = { a = "mismatch (values), error 0.01, wrong 2" }  # beside\n'
        '\n[solo]\n# slow\n"s/h-float16-npu" = "why"\n\n# the end\n'
    )


def test_any_message_survives_the_file(tmp_path):
    cells = [
        cell_of(raised('KeyError: \x1b[1m"C:\\x"\x7f # é, error 3: [x]')),
        cell_of(raised("ValueError: " + "a long story, " * 99), case="g"),
        cell_of(
            raised("KeyError: k", stage="run"),
            raised("OSError: o", stage="run", name="b"),
            case="h",
        ),
    ]
    accept(run_of(*cells), path := tmp_path / "k.toml")
    assert [verdict(path.read_text(), cell) for cell in cells] == ["known"] * 3
    assert not accept(run_of(*cells), path).files


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (wrong(max_abs_error=0.004, wrong_elements=1, kind="precision"), "known"),
        (wrong(max_abs_error=0.5, wrong_elements=1), "changed"),
        (wrong(max_abs_error=0.001, wrong_elements=99), "changed"),
        (wrong(max_finite_error=0, wrong_elements=1, non_finite_errors=1), "changed"),
    ],
)
def test_a_slight_unstable_failure_excuses_no_gross_one(tmp_path, now, expected):
    first, again = (cell_of(wrong(max_abs_error=e, wrong_elements=1)) for e in (0.001, 0.002))
    accept(run_of(first), path := tmp_path / "k.toml", {first.id: [again]})
    assert "unstable mismatch, error 0.002, wrong 1" in path.read_text()
    assert verdict(path.read_text(), cell_of(now)) == expected


def test_garbage_in_one_element_excuses_none_in_all(tmp_path):
    first, again = (cell_of(wrong(max_abs_error=e, wrong_elements=1)) for e in (0.1, 1e30))
    accept(run_of(first), path := tmp_path / "k.toml", {first.id: [again]})
    one, all_ = (cell_of(wrong(wrong_elements=n, non_finite_errors=n)) for n in (1, 500))
    assert [verdict(path.read_text(), cell) for cell in (one, all_)] == ["known", "changed"]
