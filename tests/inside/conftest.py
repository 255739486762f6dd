import copy
import importlib.util
import warnings
from pathlib import Path

import pytest
import torch

from harness import job_of
from runparity import Case, Vector
from runparity._setup.config import load_config
from runparity._setup.runners import resolve_runner


@pytest.fixture(scope="session")
def nets():
    spec = importlib.util.spec_from_file_location(
        "inner_nets", Path(__file__).with_name("data") / "inner_nets.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def export(tmp_path):
    """An ONNX file of the model, after `change` has had a copy of it."""

    def write(model, inputs, change=lambda model: None, name="net.onnx", opset=20, script=False):
        change(changed := copy.deepcopy(model))
        with warnings.catch_warnings(action="ignore"):
            changed = torch.jit.script(changed) if script else changed
            settings = {"input_names": ["x"], "dynamo": False, "opset_version": opset}
            torch.onnx.export(changed, inputs, tmp_path / name, **settings)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def quantise():
    """With ONNX Runtime's own quantisers: static if there are inputs to calibrate on."""

    def write(path, inputs=None, name="int8.onnx", **options):
        from onnxruntime import quantization

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([{"x": x.numpy()} for x in inputs or ()])

            def get_next(self):
                return next(self.feeds, None)

        if inputs:
            quantization.quantize_static(path, path.with_name(name), Reader(), **options)
        else:
            quantization.quantize_dynamic(path, path.with_name(name), **options)
        return path.with_name(name)

    return write


@pytest.fixture
def check(make_engine, shared_pool):
    engine = make_engine()

    def cell_of(model, inputs, path, runner="onnxruntime-cpu", require=(), **options):
        spec = resolve_runner(f"{runner}={path}", load_config(None), shared_pool)
        case = Case(model, [Vector("sample", inputs)], task="any", require=require)
        outcome = engine.evaluate(job_of(lambda: case, **options), spec)
        assert outcome.cell.status not in ("incomplete", "invalid"), outcome.log
        return outcome.cell

    return cell_of
