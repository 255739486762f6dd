"""Keeping PyTorch's tables changes nothing that is compiled."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.executorch
def test_the_same_bytes_with_and_without_also_for_operators_that_come_later():
    pytest.importorskip("onnxscript")

    def digests(how):
        script = Path(__file__).with_name("data") / "compile_spread.py"
        printed = subprocess.check_output([sys.executable, script, how], text=True)
        return [line for line in printed.splitlines() if line.startswith("digest")]

    plain = digests("plain")
    assert len(set(plain)) == 14
    assert digests("kept") == plain
