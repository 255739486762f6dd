import subprocess
import sys

import pytest

from runparity import Tolerance, UsageError
from runparity._judge.policy import Policy, load_policy

ROW, OPS = "ops/gelu[tanh]-float16", ["aten.gelu.default", "aten.add.Tensor"]


@pytest.fixture
def policy(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "my tolérances.toml"
        path.write_bytes(text.encode(encoding))
        return load_policy(str(path))

    return load


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ('op = "aten.gelu"', True),
        ('op = "gelu"', True),
        ('op = "aten.add.Tensor"', True),
        ('op = "aten.add.Scalar"', False),
        ('case = "gelu[tanh]"', True),
        ('case = "ops/gelu"', True),
        ('case = "ops/ge*"', True),
        ('case = "gel"', False),
        ('runner = "my-npu"\ndtype = "FP16"', True),
        ('runner = "my-npu"\ndtype = "float32"', False),
        ('runner = "other-*"', False),
    ],
)
def test_an_override_selects_cells_and_shows_its_reason(policy, selector, matches):
    loaded = policy(f'[[overrides]]\n{selector}\natol = 0.004\nreason = "a table"')
    rules = loaded.rules(ROW, OPS, "my-npu@2.1", None)
    assert (rules.atol, rules.overrides) == (
        (0.004, ["atol 0.004: a table"]) if matches else (0, [])
    )


def test_the_last_override_wins_over_earlier_ones_and_the_case(policy):
    own = Tolerance("the case's", rtol=0.5)
    loaded = policy(
        '[[overrides]]\nscale = 2\nreason = "a"\n[[overrides]]\nscale = 3\nreason = "b"'
    )
    rules = loaded.rules(ROW, OPS, "any", own)
    assert (rules.scale, rules.rtol, rules.overrides) == (3, 0, ["scale 3: b"])
    assert load_policy(None).rules(ROW, OPS, "any", own).overrides == ["rtol 0.5: the case's"]


def test_a_file_in_utf16_is_refused_with_the_cure(policy):
    with pytest.raises(UsageError, match=r"line 1: not UTF-8 text\. Save the file as UTF-8"):
        policy("[dtypes.FP16]", "utf-16")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_laid_over_the_shipped_policy(policy, encoding):
    shipped = load_policy(None)
    loaded = policy('[dtypes.FP16]\r\nDeviations = 9\r\nreason = "old silicon"\r\n', encoding)
    assert loaded.dtypes["float16"].deviations == 9
    assert loaded.dtypes["float16"].rms == shipped.dtypes["float16"].rms
    assert loaded.dtypes["float16"].cap == shipped.dtypes["float16"].cap
    assert loaded.dtypes["float32"] == shipped.dtypes["float32"]
    assert loaded.rules(ROW, OPS, "any", None).overrides == ["float16 limits: old silicon"]
    assert loaded.label.split()[-1] != shipped.label.split()[-1]


def test_the_shipped_policy_keeps_its_digest():
    """`--resume` and `merge` take another digest for other tolerances."""
    assert load_policy(None).label == "default 09d4ad842ffa"


def test_a_policy_travels_as_json(policy):
    loaded = policy('[[overrides]]\nop = "gelu"\nrtol = 1e-3\nreason = "a table"')
    arrived = Policy.model_validate_json(loaded.model_dump_json())
    assert (arrived.label, arrived.overrides[0].rtol) == (loaded.label, 1e-3)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[overrides]]\natol = 1", r"entry 1\): an override needs a reason"),
        ('[[overrides]]\nreason = "x"', "changes nothing"),
        ('[[overrides]]\nreason = "x"\natol = -1', "greater than or equal to 0"),
        ('[[overrides]]\nreason = "x"\natol = nan', "finite"),
        ('[[overrides]]\nreason = "x"\natoll = 1', "Did you mean 'atol'"),
        ('[[overrides]]\nreason = "x"\natol = 1\ndtype = "flaot16"', "Did you mean 'float16'"),
        ("[dtypes.float32]\nrms = 9", "needs a reason"),
        ('[dtypes.int8]\nreason = "x"', "int8 has no tolerances"),
        ('method = "plain"', "needs a reason"),
        ("[dtypes", "not valid TOML"),
    ],
)
def test_a_bad_file_names_itself_and_the_cure(policy, text, complaint):
    with pytest.raises(UsageError, match=f"tolérances.toml.*{complaint}"):
        policy(text)


def test_named_policies():
    assert load_policy("Torch.Testing").label.startswith("torch-testing ")
    assert load_policy("default") == load_policy(None)
    with pytest.raises(UsageError, match="Did you mean 'torch-testing'"):
        load_policy("torch-test")
    with pytest.raises(UsageError, match=r"cannot read missing\.toml"):
        load_policy("missing.toml")


def test_loading_imports_no_torch():
    code = (
        "from runparity._judge.policy import *; import sys; load_policy(None); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"torch" not in loaded.split()
