"""Whatever a case looks like, the runner gets tensors and the blame lands in the right place."""

import dataclasses
import functools

import pytest
import torch

from harness import job_of, spec_of
from runparity import Case, Previous, Vector
from runparity._base.tensors import decode, dense, encode

EAGER = spec_of("runparity.runners.pytorch:Eager")
X = torch.arange(6.0).reshape(2, 3)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.full((2, 3), 5.0))

    def forward(self, x):
        return self.total.add_(x) * 1

    def doubled(self, x):
        return x * 2 + self.total


class Delay(Counter):
    def forward(self, x):
        previous, self.total = self.total, self.total + x
        return previous


def memoised():
    mask = functools.cache(lambda: torch.ones(2, 3).tril())
    return (lambda x: x * mask()), (X,)


def conjugated():
    constant = torch.tensor([1 + 2j]).conj()
    return (lambda x: x * constant), (torch.tensor([3 + 1j]),)


class PythonCounter(torch.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor


def dynamic(*sizes):
    vectors = [Vector(f"rows_{size}", torch.ones(size, 3)) for size in sizes]
    return Case(lambda x: x * 2, vectors, dynamic_shapes={"x": {0: torch.export.Dim("n", max=8)}})


def captured_state():
    total = torch.zeros(2, 3)
    return (lambda x: total.add_(x) * 1), (X,)


@pytest.mark.parametrize(
    ("function", "outputs"),
    [
        (lambda: (torch.relu, X), 1),
        (lambda: (torch.add, (X, X)), 1),
        (lambda: ((lambda b, a: a - b), {"a": X, "b": X * 3}), 1),
        (lambda: ((lambda xs, dim: torch.cat(xs, dim)), ([X, X], 1)), 1),
        (lambda: ((lambda x: {"a": (x + 1, None), "b": Pair(x * 2, x * 3), "n": 4}), (X,)), 3),
        (lambda: ((lambda x, y: x.mul_(y).sum()), (X, X + 1)), 2),
        (lambda: ((lambda x: x.zero_() is None), (X,)), 1),
        (lambda: ((lambda x: x.sum().item()), (X.long(),)), 1),
        (lambda: ((lambda: torch.arange(4)), ()), 1),
        (lambda: (torch.neg, (X.t(),)), 1),
        (lambda: (torch.neg, (X[:, ::2].expand(2, 2, 2),)), 1),
        (lambda: (Counter().doubled, (X,)), 1),
        (lambda: Case(Counter(), [Vector(name, calls=[X, X]) for name in "ab"]), 1),
        (lambda: Case(torch.add, [Vector("a", calls=[(X, X), (Previous(0), X)])]), 1),
        (lambda: dynamic(2, 1, 8), 1),
        (lambda: Case(Delay(), [Vector("a", calls=[X, X, X])]), 1),
        (lambda: (torch.nn.utils.weight_norm(torch.nn.Linear(3, 2)), (X,)), 1),
        (memoised, 1),
        (conjugated, 1),
    ],
)
def test_forms_of_case(make_engine, function, outputs):
    outcome = make_engine().evaluate(job_of(function), EAGER)
    assert outcome.cell.status == "pass", outcome.cell.message
    assert len(outcome.responses[0].outputs[0]) == outputs
    assert X.sum() == 15, "the case's own tensor was changed"


@pytest.mark.parametrize(
    ("function", "stage", "words"),
    [
        (lambda: None, "reference", "Return (module, inputs)"),
        (lambda: (X, torch.relu), "reference", "Give a torch.nn.Module"),
        (lambda: (torch.relu, 3), "reference", "as in (x,)"),
        (lambda: (torch.relu, (X.numpy(),)), "reference", "torch.from_numpy"),
        (lambda: 1 / 0, "reference", "ZeroDivisionError"),
        (lambda: exit(3), "reference", "SystemExit"),
        (lambda: (torch.matmul, (X, X)), "reference", "PyTorch fails"),
        (lambda: ((lambda x: x if x.sum() > 0 else -x), (X,)), "export", "torch.export fails"),
        (lambda: ((lambda x: None), (X,)), "export", "no tensor"),
        (lambda: ((lambda x: (x, object())), (X,)), "reference", "cannot be compared"),
        (lambda: (torch.nn.Dropout(), (X,)), "reference", ".eval()"),
        (
            lambda: Case(torch.neg, [Vector("a", X), Vector("b", X[0])]),
            "reference",
            "dynamic_shapes",
        ),
        (
            lambda: Case(torch.sum, [Vector("a", (X, 0)), Vector("b", (X, 1))]),
            "reference",
            "params",
        ),
        (lambda: dynamic(2, 9), "export", "outside dynamic_shapes"),
        (lambda: Case(PythonCounter(), [Vector("a", calls=[X, X, X])]), "export", "buffers"),
        (captured_state, "reference", "registered buffers"),
    ],
)
def test_a_bad_case_blames_no_runtime(make_engine, function, stage, words):
    cell = make_engine().evaluate(job_of(function), EAGER).cell
    assert (cell.status, cell.stage) == ("invalid", stage), cell.message
    assert words in cell.message
    assert "test_subjects.py:" in cell.message


def test_a_half_precision_row_that_forgets_to_cast_is_invalid(make_engine):
    def cell_of(function):
        return make_engine().evaluate(job_of(function, dtype="float16"), EAGER).cell

    forgetful = cell_of(lambda dtype: (torch.neg, (X,)))
    assert forgetful.status == "invalid"
    assert "none of its tensors is float16" in forgetful.message
    assert cell_of(lambda dtype: (torch.neg, (X.to(dtype),))).status == "pass"


def test_a_case_can_skip_itself(make_engine):
    cell = make_engine().evaluate(job_of(lambda: pytest.skip("needs a model")), EAGER).cell
    assert (cell.status, cell.message) == ("skipped", "needs a model")


def test_the_seed_comes_from_the_name(make_engine):
    def digest(name):
        row = job_of(lambda: (torch.nn.Linear(3, 2), (torch.randn(2, 3),)), name)
        return make_engine().subject(row).inputs_digest

    assert digest("a") == digest("a") != digest("b")


def test_only_the_chosen_classes_of_vector_run(make_engine):
    row = job_of(lambda: Case(torch.neg, [Vector("ordinary", X), Vector("tiny", X / 9)]))
    assert [v.name for v in make_engine(vectors=["tiny"]).evaluate(row, EAGER).cell.vectors] == [
        "tiny"
    ]
    assert make_engine(vectors=["huge"]).evaluate(row, EAGER).cell.status == "skipped"


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor(2**60),
        torch.zeros(0, 3),
        torch.tensor([True, False]),
        torch.tensor([1.5, float("inf")], dtype=torch.bfloat16),
        torch.tensor([1 + 2j]).conj(),
        torch.arange(24.0).reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
    ],
)
def test_tensors_reach_a_worker_unchanged(tensor):
    layouts, blobs = encode([dense(tensor)])
    (received,) = decode(layouts, map(bytearray, blobs))
    assert (received.dtype, received.stride()) == (tensor.dtype, tensor.stride())
    assert torch.equal(received, tensor)


@pytest.mark.executorch
def test_a_size_derived_from_another_survives_the_way_to_the_worker(make_engine):
    pytest.importorskip("executorch")

    def thrice():
        vectors = [Vector(f"rows_{size}", torch.ones(size, 3)) for size in (6, 9)]
        rows = 3 * torch.export.Dim("n", min=2, max=8)
        return Case(lambda x: x.square(), vectors, dynamic_shapes={"x": {0: rows}})

    runner = spec_of("runparity.runners.executorch:Portable")
    cell = make_engine().evaluate(job_of(thrice), runner).cell
    assert cell.status == "pass", cell.message
