"""Whatever is made of a graph computes what the module does."""

import copy
import functools
import itertools
from dataclasses import replace

import pytest
import torch

from harness import job_of
from runparity import Case, Cell, Previous, Rng, Tolerance, Vector
from runparity._api.records import Environment
from runparity._cases.flatten import FlatVector
from runparity._cases.suites import find_rows
from runparity._engine.subject import Subject
from runparity._graph.cutting import cut, exposed, plainer_forms, shown_as
from runparity._graph.documents import StoredGraph
from runparity._graph.graph import IllFormed, Ref, branches
from runparity._graph.literals import Literals
from runparity._graph.module import as_case
from runparity._graph.reading import read_graph
from runparity._graph.storing import as_stored, from_stored
from runparity._jobs import job_for
from runparity._triage.case_file import case_file, failure_comments

assert_same = functools.partial(torch.testing.assert_close, rtol=0, atol=0, equal_nan=True)


class Model(torch.nn.Module):
    """`compute` passes each intermediate through `see`, under the name that export gives it."""

    def __init__(self, compute):
        super().__init__()
        self.compute = compute
        self.scale = torch.nn.Parameter(Rng(1).normal(3))
        self.register_buffer("total", Rng(2).normal(3))
        self.shift = Rng(3).normal(3)

    def forward(self, x, see=lambda name, value: value):
        return self.compute(self, x, see)


def in_place(model, x, see):
    y = see("mul", x * model.scale)
    before = see("sin", y.sin())
    see("add_", y.add_(model.shift))
    see("tanh_", y.tanh_())
    return see("sub", y - before)


def views(model, x, see):
    y = see("exp", x.exp())
    row = see("select", y[0])
    before = see("sin", y.sin())
    see("mul_", row.mul_(3))
    return see("cos", y.cos()), before


def buffers(model, x, see):
    before = see("mul", model.total * x)
    see("add_", model.total.add_(x))
    see("mul_", model.total.mul_(0.5))
    return see("sub", model.total - before)


def fed_back(model, x, see):
    y = see("sin", x.sin())
    return see("neg", -y), see("add", y + model.shift)


def dynamic(model, x, see):
    y = see("tanh", x.tanh())
    top, _ = y.max(1)
    return see("view", y.view(x.shape[0] * 3)), see("max_1_0", top)


def sized_by_data(model, x, see):
    chosen = see("masked_select", x.masked_select(see("gt", x > 0)))
    torch._check(chosen.shape[0] >= 2)
    return see("sin", chosen.sin())


def cond(model, x, see):
    y = see("neg", -x)
    z = torch.cond(y.sum() > 0, torch.sin, lambda a: a - 1, (y,))
    return see("exp", see("cond_0", z).exp())


def once(*shape):
    return [Vector("ordinary", Rng(4).normal(*shape))]


CASES = {
    in_place: [once(2, 3)],
    views: [once(2, 3)],
    buffers: [[Vector("calls", calls=[Rng(4).normal(3), Previous(0), Rng(5).normal(3)])]],
    fed_back: [[Vector("calls", calls=[Rng(4).normal(3), Previous(1), Previous(0)])]],
    dynamic: [[*once(4, 3), Vector("more", Rng(5).normal(7, 3))], ({0: torch.export.Dim("n")},)],
    sized_by_data: [[Vector("ordinary", torch.tensor([1.0, -2.0, 3.0, 4.0]))]],
    cond: [[Vector("up", torch.ones(3)), Vector("down", -torch.ones(3))]],
}
each_case = pytest.mark.parametrize("compute", CASES, ids=lambda compute: compute.__name__)


def graph_of(subject):
    graph = read_graph(subject.case, subject.arguments, subject.vectors)
    graph.check()
    return graph


@functools.cache
def prepared(compute):
    subject = Subject(job_of(lambda: Case(Model(compute), *CASES[compute])), 600)
    return subject, graph_of(subject)


def run(module, vector):
    """The outputs of each call, with no help from the code under test."""
    calls = []
    with torch.no_grad():
        for call in vector.calls:
            call = call if isinstance(call, tuple) else (call,)
            inputs = [calls[-1][x.output] if isinstance(x, Previous) else x for x in call]
            result = module(*inputs)
            calls.append([y.clone() for y in (result if isinstance(result, tuple) else [result])])
    return calls


@functools.cache
def intermediates(compute):
    """By name: the module's own value in each call of each vector."""
    seen = {}

    def see(name, value):
        seen.setdefault(name, []).append(value.clone())
        return value

    for vector in CASES[compute][0]:
        run(functools.partial(Model(compute), see=see), vector)
    return seen


def outputs(graph):
    """Like `intermediates`, for what the graph's module returns."""
    graph.check()
    case = as_case(graph)
    calls = [call for vector in case.vectors for call in run(copy.deepcopy(case.module), vector)]
    return dict(zip(graph.outputs, map(list, zip(*calls, strict=True)), strict=True))


def check_intermediates(compute, graph):
    shown, made = outputs(exposed(graph)), {n for step in graph.steps for n in step.results}
    for name in made & intermediates(compute).keys():
        actual = shown.get(shown_as(name)) or shown[name]
        assert_same(actual, intermediates(compute)[name], msg=f"{name} differs in {graph.steps}")


def check_same_program(again, subject):
    assert again.ops == subject.ops
    for theirs, ours in zip(again.vectors, subject.vectors, strict=True):
        assert_same(again.run_exported(theirs), subject.run_eager(ours))


@each_case
def test_an_exposed_graph_gives_the_modules_outputs_and_intermediates(compute):
    _, graph = prepared(compute)
    assert intermediates(compute).keys() <= graph.storage.keys()
    check_intermediates(compute, graph)
    shown = exposed(graph)
    for sample, vector in zip(shown.samples, CASES[compute][0], strict=True):
        ends = (values for _, step, values in shown.walk(sample) if step is None)
        walked = [[values[name].clone() for name in graph.outputs] for values in ends]
        assert_same(walked, run(Model(compute), vector))


@each_case
@pytest.mark.parametrize("apart", [False, True])
def test_every_cut_gives_the_modules_intermediates(compute, apart):
    _, graph = prepared(compute)
    for count in range(1, len(graph.operators) + 1):
        for steps in itertools.combinations(graph.operators, count):
            part = cut(graph, steps, apart=apart)
            assert {step.name for step in steps} <= {step.name for step in part.steps}
            check_intermediates(compute, part)


@each_case
def test_the_rest_of_a_graph_gives_its_outputs_and_can_be_cut_again(compute):
    _, graph = prepared(compute)
    part = cut(graph, graph.operators[1:])
    whole, rest = outputs(graph), outputs(part)
    assert_same({name: rest[name] for name in whole}, whole)
    for dropped in part.operators:
        check_intermediates(compute, cut(part, [s for s in part.operators if s is not dropped]))


def test_a_part_that_makes_every_write_keeps_the_buffer():
    _, graph = prepared(buffers)
    writes = [step for step in graph.steps if step.writes]
    assert [weight.kind for weight in cut(graph, writes).weights.values()] == ["buffer"]


@pytest.mark.parametrize("compute", [buffers, fed_back])
def test_one_call_alone_starts_from_the_state_before_it(compute):
    _, graph = prepared(compute)
    alone = next(plainer_forms(graph, failing_call=1))
    assert_same(outputs(alone), {name: calls[1:2] for name, calls in outputs(graph).items()})


@each_case
@pytest.mark.parametrize("strict", [False, True])
def test_as_a_case_it_exports_to_the_same_program(compute, strict):
    subject, graph = prepared(compute)
    tolerance = Tolerance("The author's own.", atol=1e-3)
    again = Subject(job_of(lambda: as_case(graph, tolerance)), 600)
    again = again.strict or again if strict else again
    assert isinstance(again, Subject), again
    check_same_program(again, subject)
    assert again.case.tolerance == tolerance
    kinds = ([weight.kind for weight in g.weights.values()] for g in (graph, graph_of(again)))
    assert next(kinds) == next(kinds)


def as_json(graph):
    tensors = []
    stored = as_stored(graph, lambda tensor: tensors.append(tensor) or str(len(tensors) - 1))
    return stored.model_dump_json(), lambda name: tensors[int(name)]


@each_case
def test_read_back_from_json_it_is_the_same_program(compute):
    subject, graph = prepared(compute)
    text, load = as_json(graph)
    again = from_stored(StoredGraph.model_validate_json(text), load, subject.vectors)
    assert as_json(again)[0] == text
    check_same_program(Subject(job_of(lambda: as_case(again)), 600), subject)
    check_intermediates(compute, cut(again, again.operators[1:]))


def check_python(subject, graph, path):
    cell = Cell(id="", case="", dtype="", runner="any", status="mismatch", message='"""\rx = (')
    literals = Literals(path)
    literals.write(case_file(graph, literals, subject, cell, failure_comments(cell, Environment())))
    again = Subject(job_for(find_rows([str(path)])[0][0]), 600)
    assert again.ops == subject.ops
    for theirs, ours in zip(again.vectors, subject.vectors, strict=False):
        assert_same(again.run_eager(theirs), subject.run_eager(ours))


@each_case
def test_written_as_python_it_is_the_same_program(compute, tmp_path):
    subject, graph = prepared(compute)
    check_python(subject, graph, tmp_path / "case.py")


def check_round_trip(job, path):
    subject = Subject(job, 600)
    graph = graph_of(subject)
    check_python(subject, graph, path)
    assert Subject(job_of(lambda: as_case(graph)), 600).ops == subject.ops
    whole, shown = outputs(graph), outputs(exposed(graph))
    assert_same({name: shown[name] for name in whole}, whole)
    apart = cut(graph, graph.operators, apart=True)
    apart.check()
    assert [*apart.walk(apart.samples[-1])]


@pytest.mark.slow
def test_a_sample_of_the_shipped_suites(tmp_path):
    rows = find_rows(["smoke"])[0][::2] + find_rows(["ops"])[0][::29]
    for index, row in enumerate(rows):
        check_round_trip(job_for(row), tmp_path / f"case_{index}.py")


def test_attention_with_a_mask_made_on_the_spot(tmp_path):
    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = torch.nn.MultiheadAttention(16, 2).eval()

        def forward(self, x):
            steps = torch.arange(len(x), device=x.device)
            mask = (steps[:, None] < steps) & (steps > 0)
            return self.heads(x, x, x, attn_mask=mask, need_weights=False)[0]

    check_round_trip(job_of(lambda: (Attention(), (torch.randn(3, 16),))), tmp_path / "case.py")
    assert (tmp_path / "case.bin").exists()


def with_calls(graph, *calls):
    return replace(graph, samples=(*graph.samples, graph.samples[0]._replace(calls=calls)))


X = torch.ones(3)
FLAWS = {
    "reads 'sin', which nothing before it defines": lambda g: replace(g, steps=g.steps[::-1]),
    "defines 'sin' twice": lambda g: replace(g, steps=(g.steps[0], *g.steps)),
    "returns 'absent', which nothing defines": lambda g: replace(g, outputs=("absent",)),
    "needs a vector": lambda g: replace(g, samples=()),
    "each vector a call": with_calls,
    "does not give the graph's inputs": lambda g: with_calls(g, {"other": X}),
    r"takes Previous\(output=0\)": lambda g: with_calls(g, {g.inputs[0]: Previous(0)}),
    r"takes Previous\(output=2\)": lambda g: with_calls(
        g, {g.inputs[0]: X}, {g.inputs[0]: Previous(2)}
    ),
}


@pytest.mark.parametrize("complaint", FLAWS)
def test_an_ill_formed_graph_is_refused(complaint):
    with pytest.raises(IllFormed, match=complaint):
        FLAWS[complaint](prepared(fed_back)[1]).check()


def test_a_branch_sees_only_its_own_values():
    _, graph = prepared(cond)
    step = next(step for step in graph.steps if branches(step))
    args = (step.args[0], replace(step.args[1], returns=(Ref("neg"),)), *step.args[2:])
    steps = tuple(replace(step, args=args) if each is step else each for each in graph.steps)
    with pytest.raises(IllFormed, match="returns 'neg'"):
        replace(graph, steps=steps).check()


def test_json_is_checked_as_it_is_read():
    subject, graph = prepared(fed_back)
    text, load = as_json(graph)
    damaged = StoredGraph.model_validate_json(text.replace('{"ref":"sin"}', '{"ref":"gone"}'))
    with pytest.raises(IllFormed, match="reads 'gone'"):
        from_stored(damaged, load, subject.vectors)
    with pytest.raises(IllFormed, match="vector 'two' does not give"):
        from_stored(damaged, load, [FlatVector("two", "ordinary", [(X, X)])])
