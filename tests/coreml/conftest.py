import gc

import numpy as np
import pytest
import torch


@pytest.fixture(scope="session")
def ct():
    return pytest.importorskip("coremltools")


@pytest.fixture(autouse=True)
def _cheap_collections(ct):
    """Each conversion ends in a full collection. As in a worker, it skips what exists already."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def simulator_of(ct, tmp_path):
    """Save a function of MIL variables as a package, untouched by passes, and read it back."""
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.mil import Function, Program, types
    from runparity.runners.coreml._package import read_package
    from runparity.runners.coreml._simulator import Simulator

    def build(body, feed):
        inputs = {
            name: mb.placeholder(array.shape, types.numpy_type_to_builtin_type(array.dtype))
            for name, array in feed.items()
        }
        with Function(inputs, opset_version=ct.target.iOS18) as function:
            results = body(**function.inputs)
            function.set_outputs(list(results) if isinstance(results, list | tuple) else [results])
        program = Program()
        program.add_function("main", function)
        package = tmp_path / f"{len(list(tmp_path.iterdir()))}.mlpackage"
        ct.convert(
            program,
            minimum_deployment_target=ct.target.iOS18,
            compute_precision=ct.precision.FLOAT32,
            pass_pipeline=ct.PassPipeline.EMPTY,
            package_dir=str(package),
            skip_model_load=True,
        )
        return Simulator(read_package(package), {})

    return build


@pytest.fixture
def simulate(simulator_of):
    """Evaluate one MIL operator. The parameters named in `fed` are the program's inputs."""
    from coremltools.converters.mil import Builder as mb

    def run(kind, fed, constants):
        feed = {name: np.asarray(array) for name, array in fed.items()}
        narrow = {name: "bool" for name, array in feed.items() if array.dtype == bool}
        feed |= {name: feed[name].astype(np.float32) for name in narrow}

        def body(**inputs):
            inputs |= {name: mb.cast(x=inputs[name], dtype=narrow[name]) for name in narrow}
            return getattr(mb, kind)(**inputs, **constants)

        return simulator_of(body, feed).predict(feed)

    return run


class _Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class _Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([5.0]))
        self.register_buffer("factor", torch.tensor([2.0]))
        self.register_buffer("doubled", torch.tensor([50.0]))

    def forward(self, x):
        return self.doubled.mul_(self.factor) + self.total.add_(x)


@pytest.fixture
def counter():
    """A module with two mutable buffers, and a constant one between them."""
    return _Counter()


@pytest.fixture
def build(tmp_path):
    def compile_function(runner, function, inputs, dynamic_shapes=None):
        program = torch.export.export(_Function(function), inputs, dynamic_shapes=dynamic_shapes)
        runner.compile(program, tmp_path)
        return tmp_path

    return compile_function
