import pytest
import torch

from engine.data.scripts import scripted
from harness import PACKING, SCRIPTED_FILE, job_of, spec_of
from runparity import Case, Vector
from runparity._cases.merging import merge
from runparity._engine.packs import can_pack
from runparity._pytest.batches import assign_batches, split_cell_id

X = torch.arange(6.0).reshape(2, 3)


@pytest.fixture
def pack(make_engine, tmp_path):
    """Returns the passes by case, and each compile's size and recipe."""

    def evaluate(*faults):
        rows = [job_of(lambda f=f: scripted(f), f"case{i}") for i, f in enumerate(faults)]
        spec = spec_of(PACKING, diary=str(tmp_path / "diary"))
        passes = make_engine(cache_size=0).evaluate_packed(rows, spec)
        lines = map(str.split, (tmp_path / "diary").read_text().splitlines())
        compiles = [(int(words[2]), words[3]) for words in lines if words[0] == "compile"]
        return {outcome.cell.case: outcome.cell for outcome in passes}, compiles

    return evaluate


def test_only_passes_come_from_a_pack(pack):
    passes, compiles = pack("nothing", "wrong", "undelegated")
    assert compiles == [(3, "first")]
    assert {name: (cell.packed, cell.fallback) for name, cell in passes.items()} == {
        "case0": (True, False),
        "case2": (True, True),
    }
    assert [vector.name for vector in passes["case0"].vectors] == ["ordinary", "huge", "tiny"]


def test_a_refused_operator_stays_out_of_later_packs(make_engine):
    engine, spec = make_engine(cache_size=0), spec_of(f"{SCRIPTED_FILE}:Plain", refuses="cos")

    def job(function, dtype="float32"):
        return job_of(lambda dtype: (function, X.to(dtype)), dtype=dtype)

    refusals = engine.refusals[spec.name]
    refusals.learn(engine.evaluate(job(torch.cos), spec).cell)
    refusals.learn(engine.evaluate(job(torch.sin), spec).cell)
    assert refusals.foretell(engine.subject(job(lambda x: x.cos() + 1)))
    assert not refusals.foretell(engine.subject(job(torch.cos, "float64")))
    assert not refusals.foretell(engine.subject(job(torch.sin)))
    for _ in range(8):
        refusals.learn(engine.evaluate(job(torch.cos, "float64"), spec).cell)
    assert refusals.foretell(engine.subject(job(torch.sin, "float64")))
    assert not refusals.foretell(engine.subject(job(torch.sin)))


def test_the_error_names_the_culprit_and_no_other_recipe_is_tried(pack):
    passes, compiles = pack("nothing", "nothing", "compile_refuse_first", "nothing")
    assert compiles == [(4, "first"), (3, "first")]
    assert sorted(passes) == ["case0", "case1", "case3"]


def test_a_case_that_sank_a_pack_stays_out_of_those_of_the_same_toolchain(make_engine, tmp_path):
    faults = "nothing", "compile_refuse_first", "nothing", "nothing"
    rows = [job_of(lambda f=f: scripted(f), f"case{i}") for i, f in enumerate(faults)]
    engine = make_engine(cache_size=0)
    for name in ("first", "second"):
        assert len(engine.evaluate_packed(rows, spec_of(PACKING, diary=str(tmp_path / name)))) == 3
    compiles = [(tmp_path / name).read_text().count("compile") for name in ("first", "second")]
    assert compiles == [2, 1]


@pytest.mark.parametrize(("honest", "rescued"), [(24, 24), (4, 0)])
def test_a_large_pack_is_worth_more_tries_than_a_small_one(pack, honest, rescued):
    passes, compiles = pack(*["compile_refuse_first"] * 6, *["nothing"] * honest)
    assert len(passes) == rescued
    assert len(compiles) == (7 if rescued else 4)


@pytest.mark.parametrize("fault", ["compile_refuse_mutely", "huge_segfault"])
def test_a_pack_that_names_no_culprit_is_halved(pack, fault):
    passes, compiles = pack(fault, *["nothing"] * 7)
    assert [size for size, _ in compiles] == [8, 4, 4]
    assert sorted(passes) == ["case4", "case5", "case6", "case7"]


@pytest.mark.parametrize(
    "function",
    [
        lambda: Case(torch.neg, [Vector("steps", calls=[X, X])]),
        lambda: Case(torch.neg, [Vector("a", X)], dynamic_shapes=({0: torch.export.Dim("n")},)),
        lambda: (torch.neg, torch.zeros(0, 3)),
        lambda: (torch.neg, torch.zeros(2**21)),
        lambda: (torch.relu_, X),
        lambda: (torch.nonzero, X),
        lambda: ((lambda x, unused: -x), (X, X)),
        lambda: ((lambda x: (x, -x)), X),
    ],
)
def test_what_company_could_hide_runs_alone(make_engine, function):
    assert not can_pack(make_engine().subject(job_of(function)))


def test_a_merged_program_computes_each_member(make_engine):
    members = [(torch.nn.Linear(3, 2), (X,)), (torch.max, (X, -X)), (lambda x: x * X, (X.half(),))]
    programs = [make_engine().subject(job_of(lambda m=m: m)).exported for m in members]
    outputs = merge(programs).module()(*(x for _, inputs in members for x in inputs))
    torch.testing.assert_close(list(outputs), [module(*inputs) for module, inputs in members])


def test_one_worker_and_two_get_the_same_even_batches():
    rows = [f"s/case{index}-native" for index in range(300)]
    batches = assign_batches(rows, packing=True, workers=2)
    assert batches == assign_batches(rows, packing=True, workers=1)
    assert list(batches.values()) == [index // 50 for index in range(300)]


def test_an_id_splits_at_its_runner():
    runners = ["sim", "coreml-sim"]
    assert split_cell_id("s/f[a-b]-float32-coreml-sim", runners) == (
        "s/f[a-b]-float32",
        "coreml-sim",
    )
    assert split_cell_id("test_other[a/b-sim]", runners) is None
