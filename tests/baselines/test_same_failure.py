"""Baselines and `diff` agree on what the same failure is."""

import pytest

from made_baselines import accept, cell_of, raised, run_of, verdict, wrong
from runparity._runs.diff import compare

LEGALIZE = "ToolchainError: failed to legalize operation '{}' that was marked illegal"
WHILE = "while allocating the weight buffer for the first layer"
MIXED = "ToolchainError: TypeError: R.add({}, lv1) needs one dtype"


def refused(message):
    return raised(message, "unsupported")


def died(signal, stage="run"):
    return raised(f"the worker died of {signal}.", "crash", stage)


def shaped(message):
    return wrong(kind="structure", message=message, max_abs_error=None, wrong_elements=None)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (raised("RuntimeError: no kernel"), raised("RuntimeError: out of registers"), False),
        (raised("ToolchainError: KeyError: k"), raised("ToolchainError: IndexError: k"), False),
        (raised(LEGALIZE.format("tfl.abs")), raised(LEGALIZE.format("arith.truncf")), False),
        (refused("no lowering for aten.sort.default"), refused("no lowering for aten.sum"), False),
        (refused("it takes no input of int8"), refused("it takes no input of float16"), False),
        (shaped("expected int8[4], got int8[5]"), shaped("expected int8[4], got int8[0]"), False),
        (raised(f"out of memory {WHILE}"), raised(f"a corrupt checksum {WHILE}"), False),
        (died("SIGSEGV"), died("SIGILL"), False),
        (died("SIGSEGV", "compile"), died("SIGABRT", "compile"), False),
        (wrong(), wrong(max_abs_error=0.2), False),
        (wrong(), wrong(wrong_elements=21), False),
        (wrong(), wrong(non_finite_errors=1), False),
        (died("SIGSEGV"), died("SIGABRT"), True),
        (wrong(), wrong(max_abs_error=0.05, wrong_elements=9), True),
        (raised("KeyError: 'inputs_0'"), raised("KeyError: 'image'"), True),
        (raised(MIXED.format("p_model_0_bias")), raised(MIXED.format("p_fc_bias")), True),
        (raised("KeyError: 'model.fc.weight'"), raised("KeyError: 'fc.weight'"), True),
        (refused("input inputs_0, input inputs_1"), refused("input x, input mask"), True),
        (refused("aten_mul_tensor_1 is an input"), refused("aten_mul_tensor is an input"), True),
        (
            refused("no lowering for aten.sort.default"),
            refused("no lowering was found for aten.sort.stable"),
            True,
        ),
    ],
)
def test_both_ask_one_rule(tmp_path, old, new, is_same):
    before, after = run_of(cell_of(old)), run_of(cell_of(new))
    assert [change.kind for change in compare(before, after).changes] == (
        [] if is_same else ["changed"]
    )
    accept(before, path := tmp_path / "k.toml")
    assert verdict(path.read_text(), cell_of(new)) == ("known" if is_same else "changed")
