"""Keeping PyTorch's tables changes nothing that is compiled. It also runs at both ends of torch."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.slow


def printed(how, toolchains):
    script = Path(__file__).with_name("data") / "compile_spread.py"
    lines = subprocess.check_output([sys.executable, script, how, *toolchains], text=True)
    return [
        [line for line in lines.splitlines() if line.startswith(word)]
        for word in ("digest", "kept")
    ]


@pytest.mark.parametrize(
    ("package", "toolchains", "count"),
    [
        ("torch", ["decomposed"], 7),
        ("onnxscript", ["onnx"], 7),
        pytest.param("executorch", ["portable", "xnnpack"], 9, marks=pytest.mark.executorch),
    ],
)
def test_the_same_bytes_with_and_without_also_for_operators_that_come_later(
    package, toolchains, count
):
    pytest.importorskip(package)
    (plain, _), (digests, kept) = printed("plain", toolchains), printed("kept", toolchains)
    assert len(set(plain)) == count
    assert digests == plain
    # Another release may have source that is not recognised, and is then left alone.
    if torch.__version__.startswith("2.13."):
        assert all(line.endswith("True") for line in kept)
