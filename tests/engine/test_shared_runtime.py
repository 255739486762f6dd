"""Runners of one module that inherit a static `preload_runtime` import their runtime once."""

import contextlib

import pytest

from runparity._service.family import CAN_FORK
from runparity._workers.attempt import Attempt
from runparity._workers.pool import Pool
from runparity._workers.specs import RunnerSpec

FAMILY = """
import runparity

class First(runparity.Runner):
    name = "first"

    @staticmethod
    def preload_runtime():
        import counted_runtime

    def preload(self): ...
    def compile(self, program, folder): ...
    def load(self, folder): ...

class Second(First):
    name = "second"
"""
STRANGER = """
import os, family

class Third(family.First):
    name = "third"

    def __init__(self):
        os.environ["RUNTIME_MODE"] = "own"
"""
RUNTIME = """
import os, pathlib

with pathlib.Path(__file__).with_name("imports").open("a") as imports:
    print(os.environ.get("RUNTIME_MODE", "usual"), file=imports)
"""


@pytest.mark.skipif(not CAN_FORK, reason="only forked workers share imports")
def test_a_subclass_from_elsewhere_still_comes_before_its_runtime(tmp_path):
    for name, text in {"family": FAMILY, "stranger": STRANGER, "counted_runtime": RUNTIME}.items():
        (tmp_path / f"{name}.py").write_text(text)
    with contextlib.closing(Pool()) as pool:
        for target in ("family:First", "family:Second", "stranger:Third"):
            spec = RunnerSpec(name=target, selector=target, target=target, path=[str(tmp_path)])
            pool.start(spec, True, Attempt(60)).retire()
    assert (tmp_path / "imports").read_text().split() == ["usual", "own"]
