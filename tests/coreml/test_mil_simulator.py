"""The simulator's rounding, its control flow, and when it withholds an answer."""

import numpy as np
import pytest
from runparity.runners.coreml._simulator.registry import OPERATORS, Operator

from runparity import CannotExecute

pytestmark = pytest.mark.coreml

NAN = float("nan")


@pytest.fixture
def mb(ct):
    return ct.converters.mil.Builder


def floats(*values):
    return np.array(values, np.float32)


def test_each_result_is_rounded_to_its_declared_type(simulator_of, mb):
    feed = {"x": np.float16([2048])}
    one = np.float16(1)
    (result,) = simulator_of(lambda x: mb.add(x=mb.add(x=x, y=one), y=one), feed).predict(feed)
    assert (result.dtype, result.tolist()) == (np.float16, [2048])


def test_nothing_is_rounded_inside_an_operator(simulate):
    (total,) = simulate("reduce_sum", {"x": np.float16([[60000, 60000, 1, -60000, -60000]])}, {})
    assert total.tolist() == [1]


def test_epsilon_is_added_in_the_operands_type(simulate):
    assert simulate("log", {"x": floats(1e-8)}, {"epsilon": 1.0})[0].tolist() == [0]


@pytest.mark.parametrize(
    ("kind", "fed", "constants", "reason"),
    [
        ("reduce_argmax", {"x": floats(2, 1, 2)}, {}, "equal extremes"),
        ("argsort", {"x": floats(2, 1, 2)}, {}, "order of equal elements"),
        ("topk", {"x": floats(1, NAN, 2)}, {}, "NaN"),
        ("topk", {"x": floats(1, 3, 2)}, {"k": 2, "sort": False}, "unsorted"),
        ("maximum", {"x": floats(NAN), "y": floats(1)}, {}, "maximum of NaN"),
        ("cast", {"x": floats(3e9)}, {"dtype": "int32"}, "cannot hold"),
        ("cast", {"x": floats(NAN)}, {"dtype": "int32"}, "cannot hold"),
        ("floor_div", {"x": np.int32([1]), "y": np.int32([0])}, {}, "division by zero"),
        ("pow", {"x": np.int32([2]), "y": np.int32([-1])}, {}, "negative power"),
        ("gather", {"x": floats(0, 0), "indices": np.int32([2])}, {}, "too large index"),
        ("band_part", {"x": floats([1, NAN])}, {"upper": 0}, "outside the band"),
        (
            "scatter",
            {"data": floats(0, 0), "indices": np.int32([1, 1]), "updates": floats(5, 6)},
            {"mode": "update"},
            "repeated index",
        ),
    ],
)
def test_an_open_answer_is_withheld(simulate, kind, fed, constants, reason):
    with pytest.raises(CannotExecute, match=f"MIL .*{reason}.*{kind}"):
        simulate(kind, fed, constants)


def test_an_open_answer_that_reaches_no_output_is_harmless(simulator_of, mb):
    feed = {"x": floats(2, 1, 2)}
    simulator = simulator_of(lambda x: mb.gather_along_axis(x=x, indices=mb.argsort(x=x)), feed)
    assert simulator.predict(feed)[0].tolist() == [2, 2, 1]


def test_the_inputs_behind_an_open_answer_are_named(simulator_of, mb):
    feed = {"a": floats(1, 2), "b": floats(2, 2)}
    simulator = simulator_of(lambda a, b: [mb.argsort(x=a), mb.argsort(x=mb.abs(x=b))], feed)
    with pytest.raises(CannotExecute, match=r"\(fed by b\)$"):
        simulator.predict(feed)


def test_a_missing_operator_is_no_verdict(simulate):
    with pytest.raises(CannotExecute, match="lacks MIL's random_uniform"):
        simulate("random_uniform", {"shape": np.int32([2])}, {})


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(lambda x: 1 / 0, "the simulator failed on sin"), (lambda x: x[:1], r"declared \[2\] in sin")],
    ids=["raises", "wrong shape"],
)
def test_a_fault_of_the_simulator_is_no_verdict(simulate, monkeypatch, fault, reason):
    monkeypatch.setitem(OPERATORS, "sin", Operator(fault, in_float64=True))
    with pytest.raises(CannotExecute, match=reason):
        simulate("sin", {"x": floats(1, 2)}, {})


def test_loops_and_branches(simulator_of, mb):
    def body(x):
        grown = mb.while_loop(
            _cond=lambda v: mb.less(x=mb.reduce_sum(x=v), y=10.0),
            _body=lambda v: (mb.add(x=v, y=x),),
            loop_vars=(mb.mul(x=x, y=2.0),),
        )
        return mb.cond(
            pred=mb.greater(x=mb.reduce_sum(x=x), y=5.0),
            _true_fn=lambda: mb.mul(x=grown, y=-1.0),
            _false_fn=lambda: mb.identity(x=grown),
        )

    simulator = simulator_of(body, {"x": floats(0)})
    assert simulator.predict({"x": floats(3)})[0].tolist() == [12]
    assert simulator.predict({"x": floats(7)})[0].tolist() == [-14]
