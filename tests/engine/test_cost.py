import pytest
from torch import nn

from harness import job_of, spec_of
from runparity import Case, Rng, Vector

ONNX = "runparity.runners.onnxruntime:OnnxRuntimeCpu"
RUNNERS = """
import time

from runparity.runners.pytorch import Eager


class Slow(Eager):
    def load(self, folder):
        instance = super().load(folder)
        return lambda x: (time.sleep(0.02), instance(x))[1]


class Simulated(Eager):
    execution = "simulated"


class OnlyOnce(Eager):
    def load(self, folder):
        instances = [super().load(folder)]
        return lambda x: instances.pop()(x)
"""


@pytest.fixture
def evaluate(make_engine, tmp_path):
    (tmp_path / "timed.py").write_text(RUNNERS)

    def cell(runner, task="any"):
        def build():
            vectors = [Vector("ordinary", Rng(1).normal(4, 64))]
            return Case(Rng(0).initialise(nn.Linear(64, 256)), vectors, task=task)

        spec = spec_of(runner if ":" in runner else f"{tmp_path}/timed.py:{runner}")
        return make_engine().evaluate(job_of(build, advises=True), spec).cell

    return cell


def test_a_users_model_has_its_cost_also_from_the_cache(evaluate):
    first, second = evaluate(ONNX), evaluate(ONNX)
    low, high = first.cost.latency_spread_ms
    assert 0 < low <= first.cost.latency_ms <= high
    weights = 64 * 256 * 4
    assert weights < first.cost.artifact_bytes < 2 * weights
    assert (first.cost.threads, first.cost.peak_memory_bytes > weights) == (1, True)
    assert first.cost.load_seconds > 0
    assert second.cached
    assert second.cost.compile_seconds == first.cost.compile_seconds > 0
    assert "ms a call" in str(first.cost)


def test_the_latency_is_that_of_the_runners_call(evaluate):
    assert evaluate("Slow").cost.latency_ms >= 20


def test_a_simulated_cell_has_no_latency(evaluate):
    cost = evaluate("Simulated").cost
    assert (cost.latency_ms, cost.artifact_bytes > 0) == (None, True)
    assert "ms" not in str(cost)


def test_a_failure_while_timing_changes_no_verdict(evaluate):
    cell = evaluate("OnlyOnce")
    assert (cell.status, cell.cost.latency_ms) == ("pass", None)
    assert cell.notes[0].startswith("it could not be timed")


def test_a_case_without_a_task_is_not_timed(evaluate):
    assert evaluate("Slow", task=None).cost is None
