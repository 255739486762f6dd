"""The ops suite covers the core operators, with inputs on which PyTorch's answer is defined."""

import os
import subprocess
import sys

import pytest
import torch
from runparity.suites.ops._excluded import EXCLUDED
from torch.utils._python_dispatch import TorchDispatchMode

from runparity._cases.programs import operators
from runparity._cases.suites import find_rows

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Watch(TorchDispatchMode):
    """Shows each call of an operator to `see`."""

    def __init__(self, see):
        super().__init__()
        self.see = see

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.see(func, args, kwargs or {}, result)
        return result


class Together(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.parts = torch.nn.ModuleList(case.module for case in cases)

    def forward(self, inputs):
        return [part(*given) for part, given in zip(self.parts, inputs, strict=True)]


@pytest.fixture(scope="module")
def cases():
    return {
        row: row.definition(dtype=getattr(torch, row.dtype), **row.definition.params[row.label])
        for row in find_rows(["ops"])[0]
    }


def inputs_of(vector):
    return tuple(tensor.clone() for tensor in vector.calls[0])


def core_operators():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    parts = (name.removeprefix("aten::").partition(".") for name in names)
    overloads = (getattr(getattr(aten, packet), name or "default") for packet, _, name in parts)
    return {overload for overload in overloads if torch.Tag.core in overload.tags}


def calls_of(case, mode):
    called = set()
    with mode():
        inputs = inputs_of(case.vectors[0])
        with Watch(lambda func, *_: called.add(func)):
            case.module(*inputs)
    return called


def export_callers(calls, wanted):
    """Exporting every case takes a minute, so eager runs nominate one caller of each operator."""
    nominees = {operator: case for case, called in calls[::-1] for operator in called & wanted}
    chosen = list({id(case): case for case in nominees.values()}.values())
    return torch.export.export(Together(chosen), ([inputs_of(c.vectors[0]) for c in chosen],))


def never_exported(cases, core):
    # Composite operators show whole in inference mode, and as their parts outside it.
    whole = [
        (case, calls_of(case, torch.inference_mode))
        for row, case in cases.items()
        if row.dtype == row.definition.dtypes[0] and not case.dynamic_shapes
    ]
    missing = core - {*operators(export_callers(whole, core))}
    parts = [(case, calls_of(case, torch.no_grad)) for case, called in whole if called - core]
    rules = torch.export.default_decompositions().materialize()
    to_core = {operator: rule for operator, rule in rules.items() if operator not in core}
    program = export_callers(parts, missing).run_decompositions(to_core)
    missing -= {*operators(program)}
    for case in cases.values():
        if case.dynamic_shapes:
            module = torch.nn.Module()
            module.forward = case.module
            example = inputs_of(case.vectors[0])
            program = torch.export.export(module, example, dynamic_shapes=case.dynamic_shapes)
            missing -= {*operators(program)}
    return missing


def test_every_core_operator_has_a_case_or_a_reason(cases):
    core = core_operators()
    assert len(core) > 180
    assert sorted(map(str, never_exported(cases, core))) == sorted(EXCLUDED)


def test_size_and_vectors(cases):
    assert 1500 <= len(cases) <= 1700
    categories = {vector.category for case in cases.values() for vector in case.vectors}
    assert categories == {"ordinary", "tiny", "huge", "boundary", "special"}
    for row, case in cases.items():
        assert case.vectors[0].name == "ordinary", row.id
        layouts = {tuple((x.dtype, x.shape) for x in v.calls[0]) for v in case.vectors}
        assert len(layouts) == 1 or case.dynamic_shapes, row.id


WRAPPING = (aten.add, aten.sub, aten.rsub, aten.mul, aten.neg, aten.abs, aten.pow)
WRAPPING += (aten.sum, aten.prod, aten.cumsum, aten.cumprod, aten.mm, aten.bmm, aten.addmm)
WRAPPING += (aten.scatter_add, aten.scatter_reduce, aten.index_put)


def undefined(func, args, kwargs, result):
    """Name what a call leaves to the implementation, if anything."""
    packet = func.overloadpacket
    if packet is aten.scatter:
        return (
            "repeated index"
            if (args[2].sort(args[1]).values.diff(dim=args[1]) == 0).any()
            else None
        )
    if packet is aten.index_put and not any(args[3:]):
        ones = torch.ones_like(args[2], dtype=torch.float32)
        if (func(torch.zeros(args[0].shape), args[1], ones, True) > 1).any():
            return "repeated index"
    is_integer = isinstance(result, torch.Tensor) and not result.is_floating_point()
    if not is_integer or result.dtype == torch.bool or result.is_complex():
        return None
    limits = torch.iinfo(result.dtype)
    if packet is aten._to_copy and args[0].is_floating_point():
        exact = args[0].double().trunc()
    elif packet in WRAPPING and limits.min and "dtype" not in kwargs:
        index = 2 if "scatter" in str(packet) else None
        wide = [x.double() if torch.is_tensor(x) and i != index else x for i, x in enumerate(args)]
        exact = func(*wide, **kwargs)
    else:
        return None
    return None if ((exact >= limits.min) & (exact <= limits.max)).all() else "out of range"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: torch.tensor([float("nan")]).int(), "out of range"),
        (lambda: torch.tensor([-1.0]).byte(), "out of range"),
        (lambda: torch.tensor([2**62]) * 4, "out of range"),
        (lambda: torch.zeros(2).scatter(0, torch.tensor([1, 1]), torch.ones(2)), "repeated index"),
        (
            lambda: torch.zeros(2).index_put([torch.tensor([1, -1])], torch.ones(2)),
            "repeated index",
        ),
    ],
)
def test_undefined_behaviour_is_recognised(call, expected):
    found = set()
    with Watch(lambda *seen: found.add(undefined(*seen))):
        call()
    assert found - {None} == {expected}


def test_every_vector_runs_and_is_defined(cases):
    faults = []
    for row, case in cases.items():
        for vector in case.vectors:
            found, inputs = set(), inputs_of(vector)
            with torch.no_grad(), Watch(lambda *seen, found=found: found.add(undefined(*seen))):
                case.module(*inputs)
            faults += [(row.id, vector.name, fault) for fault in found - {None}]
    assert faults == []


DIGEST = """
from torch.utils._pytree import tree_leaves
from runparity._cases.building import build_case
from runparity._engine.job import Job
from runparity._jobs import job_for
from runparity._base.tensors import digest_of
from runparity._cases.suites import find_rows
for row in find_rows(["smoke", "ops"])[0]:
    case = build_case(row.case, job_for(row).build)
    state = getattr(case.module, "state_dict", dict)()
    print(row.id, digest_of(tree_leaves([state, [vector.calls for vector in case.vectors]])))
"""


@pytest.mark.slow
def test_inputs_do_not_depend_on_the_cpu():
    plain, native = (
        subprocess.check_output([sys.executable, "-c", DIGEST], env=os.environ | extra, text=True)
        for extra in ({"ATEN_CPU_CAPABILITY": "default"}, {})
    )
    assert plain.count("\n") > 1500
    assert plain.splitlines() == native.splitlines()
