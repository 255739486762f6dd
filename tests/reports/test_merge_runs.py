import json

import pytest

from made_runs import cell, cli, run, saved
from runparity import load_run
from runparity._api.cases import CATEGORIES
from runparity._api.records import Shard


def shard(index, count=2, plan="p", **fields):
    return run(cell(f"{plan}{index}", **fields), shard=Shard(index=index, count=count, plan=plan))


@pytest.fixture
def merge(tmp_path):
    def invoke(*runs):
        parts = [saved(one, tmp_path / f"part {n}") for n, one in enumerate(runs)]
        return cli("merge", *parts, "--out", tmp_path / "all"), load_run(tmp_path / "all")

    return invoke


def test_shards_join_into_a_run_with_reports(merge, tmp_path):
    result, merged = merge(shard(2), shard(1))
    assert result.exit_code == 0
    assert sorted(one.case for one in merged.cells) == ["p1", "p2"]
    assert (merged.shard, merged.missing_shards) == (None, [])
    assert (tmp_path / "all/matrix.html").is_file()


def test_a_missing_shard_is_named_and_can_be_merged_in_later(merge, tmp_path):
    result, _ = merge(shard(1, 3), shard(3, 3))
    assert result.exit_code == 3
    assert "shard 2/3" in result.output
    late = saved(shard(2, 3), tmp_path / "late")
    assert cli("merge", tmp_path / "all", late, "--out", tmp_path / "whole").exit_code == 0


def test_a_rerun_shard_joins_a_whole_merge(merge, tmp_path):
    merge(shard(1), shard(2))
    again = saved(shard(2), tmp_path / "again")
    assert cli("merge", tmp_path / "all", again, "--out", tmp_path / "both").exit_code == 0
    assert [held.index for held in load_run(tmp_path / "both").merged_shards] == [1, 2]


def test_a_merge_that_lists_only_what_it_lacks_can_be_completed(merge):
    lacking = run(cell("p1"), missing_shards=[Shard(index=2, count=2, plan="p")])
    assert merge(lacking, shard(2))[0].exit_code == 0


def test_a_shard_of_another_plan_fills_no_gap(merge):
    result, merged = merge(shard(1, plan="p"), shard(2, plan="q"))
    assert result.exit_code == 3
    assert [(s.plan, s.index) for s in merged.missing_shards] == [("p", 2), ("q", 1)]


def test_of_duplicates_the_worse_result_is_kept(merge):
    result, merged = merge(shard(1, 1), shard(1, 1, status="mismatch"))
    assert [one.status for one in merged.cells] == ["mismatch"]
    assert "Shards given twice: 1/1" in result.output
    assert "ops/p1-float32-npu" in result.output


@pytest.mark.parametrize("placeholder", ["skipped", "compiled", "incomplete", "inconclusive"])
def test_a_result_replaces_a_cell_that_did_not_run(merge, placeholder):
    result, merged = merge(run(cell(status=placeholder)), run(cell()))
    assert (result.exit_code, merged.cells[0].status) == (0, "pass")
    assert "twice" not in result.output


def test_columns_keep_their_environments_when_ids_collide(merge):
    linux = run(cell(runner="cpu", environment="e1", inputs_digest="a"), version="1")
    mac = run(cell(runner="ane", environment="e1", inputs_digest="b"), version="2")
    result, merged = merge(linux, mac)
    assert [merged.environments[one.environment].version for one in merged.cells] == ["1", "2"]
    assert "inputs differ between cells: ops/add-float32" in result.output


def test_logs_are_copied_but_only_from_within_their_run(tmp_path):
    part = saved(run(cell("a", log="a.log"), cell("b", log="../private.txt")), tmp_path / "part")
    (part / "a.log").write_text("compiler output")
    (tmp_path / "private.txt").write_text("private")
    findings = json.loads(cli("merge", part, "--out", tmp_path / "all", "--json").output)
    inside, outside = load_run(tmp_path / "all").cells
    assert (tmp_path / "all" / inside.log).read_text() == "compiler output"
    assert (outside.log, findings["missing_logs"]) == ("", [outside.id])


def test_no_run_is_overwritten_in_silence(tmp_path):
    part, other = saved(shard(1, 1), tmp_path / "part"), saved(run(cell()), tmp_path / "other")
    assert cli("merge", part, "--out", other).exit_code == 2
    assert cli("merge", part, "--out", part, "--overwrite").exit_code == 2
    assert load_run(other).cells[0].case == "add"
    assert cli("merge", part, "--out", other, "--overwrite").exit_code == 0
    assert load_run(other).cells[0].case == "p1"


@pytest.mark.parametrize(
    ("other", "united"), [({}, CATEGORIES), ({"vectors": ["special"]}, ["ordinary", "special"])]
)
def test_parts_that_ran_different_vectors_are_not_passed_off_as_alike(merge, other, united):
    first = run(cell("a"), selection={"vectors": ["ordinary"]})
    _, merged = merge(first, run(cell("b"), selection=other))
    assert merged.selection["vectors"] == list(united)
    assert any("different --vectors" in note for note in merged.notes)


def part(case="a", runner="npu", digest="d", version="1.0", **environment):
    usual = {"policy": "mine 111", "host": "one", "fingerprint": "f", "harness": "h"}
    made = cell(case, runner=runner, case_digest=digest)
    return run(made, version=version, environment={**usual, **environment})


@pytest.mark.parametrize(
    ("other", "what"),
    [
        (part("b", policy="mine 222"), "the tolerance policy mine"),
        (part(runner="gpu", policy="mine 222", host="two"), "the tolerance policy mine"),
        (part("b", fingerprint="g"), "the code, options or toolchain of runner npu"),
        (part(runner="gpu", digest="e"), "the case ops/a-float32"),
    ],
)
def test_parts_between_which_something_changed_are_refused(tmp_path, other, what):
    parts = saved(part(), tmp_path / "old"), saved(other, tmp_path / "new")
    result = cli("merge", *parts, "--out", tmp_path / "all")
    assert result.exit_code == 2
    assert f"{what} changed between {parts[0]} and {parts[1]}" in result.output
    assert not (tmp_path / "all").exists()


@pytest.mark.parametrize(
    ("other", "notes"),
    [
        (part("b", version="2.0", fingerprint="g"), []),
        (part(runner="gpu", fingerprint="g", host="two"), []),
        (part("b", digest="", fingerprint="", harness=""), []),
        (part("b", fingerprint="g", host="two"), ["Runners"]),
        (part(runner="gpu", digest="e", host="two"), ["Rows"]),
        (part("b", harness="i"), ["The"]),
    ],
)
def test_other_machines_and_releases_merge_with_a_note_on_what_differs(merge, other, notes):
    result, merged = merge(part(), other)
    assert (result.exit_code, len(merged.cells)) == (0, 2)
    assert [note.split()[0] for note in merged.notes] == notes


@pytest.mark.parametrize(("baseline", "exit_code"), [(None, 3), ("known", 0)])
def test_an_inconclusive_cell_needs_a_baseline(merge, baseline, exit_code):
    doubt = cell("b", "inconclusive", baseline=baseline)
    result, merged = merge(run(cell("a"), cell("b", "compiled")), run(doubt))
    assert (result.exit_code, merged.cells[1].status) == (exit_code, "inconclusive")
    assert ("Inconclusive: no verdict on ops/b" in result.output) == bool(exit_code)


def test_a_pass_of_format_1_does_not_hide_that_it_proves_nothing(merge):
    result, merged = merge(run(cell(), format=1), run(cell(status="inconclusive", case_digest="d")))
    assert (result.exit_code, merged.cells[0].status) == (3, "inconclusive")


@pytest.mark.parametrize(("selection", "exit_code"), [({}, 3), ({"allow_compiled": True}, 0)])
def test_a_merge_with_no_verdict_is_no_success(merge, selection, exit_code):
    assert merge(run(cell(status="compiled"), selection=selection))[0].exit_code == exit_code
