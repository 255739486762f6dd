import copy
import itertools
from importlib import metadata
from typing import NamedTuple

import pytest
import torch

from runparity._api.runner import read_facts


class Flat(torch.nn.Module):
    """A callable as the harness hands it to a runner: tensors in, a tuple of tensors out."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        outputs = self.function(*inputs)
        return outputs if isinstance(outputs, tuple) else (outputs,)


class Built(NamedTuple):
    runner: object
    folder: object
    module: Flat

    def load(self):
        return self.runner.load(self.folder)

    @property
    def notes(self):
        return " ".join(read_facts(self.folder)[0])

    @property
    def operators(self):
        return read_facts(self.folder)[1]

    def assert_agrees(self, *calls, **tolerances):
        """Make the calls on a fresh instance and on PyTorch."""
        instance, reference = self.load(), copy.deepcopy(self.module)
        for inputs in calls:
            with torch.no_grad():
                expected = list(reference(*inputs))
            torch.testing.assert_close(list(instance(*inputs)), expected, **tolerances)


@pytest.fixture
def make_runner():
    def make(name, **options):
        (entry,) = metadata.entry_points(group="runparity.runners", name=name)
        runner = entry.load()(**options)
        if reason := runner.unavailable():
            pytest.skip(reason)
        return runner

    return make


@pytest.fixture
def build(make_runner, tmp_path):
    """Export a callable and compile it with one recipe, by default the first."""
    numbers = itertools.count()

    def build(name, function, inputs, *, recipe=None, dynamic=None, **options):
        runner = make_runner(name, **options)
        runner.recipe = recipe or next(iter(runner.recipes), "")
        module = Flat(function)
        with torch.no_grad():
            program = torch.export.export(
                copy.deepcopy(module), inputs, dynamic_shapes=dynamic and (dynamic,)
            )
        folder = tmp_path / f"artifact é {next(numbers)}"
        folder.mkdir()
        runner.compile(program, folder)
        return Built(runner, folder, module)

    torch.manual_seed(0)
    return build


@pytest.fixture
def counter():
    """A module whose buffers start from values other than zero."""

    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor([30.0, 2.0]))
            self.register_buffer("scale", torch.tensor([5.0, 2.0]), persistent=False)

        def forward(self, x):
            self.total.add_(x)
            self.scale[:1].mul_(2)
            return self.total + self.scale

    return Counter()


@pytest.fixture
def quantised():
    """A linear layer with int8 dynamic activations and int4 grouped weights."""
    quantization = pytest.importorskip("torchao.quantization")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 8))
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=quantization.PerGroup(32)
    )
    quantization.quantize_(model, config)
    return model
