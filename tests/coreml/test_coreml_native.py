"""The native runners, up to coremltools' bridge to Core ML, behind which stands a fake Mac."""

import gc
import platform
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from runparity.runners.coreml import CoreMLAne, CoreMLCpu, CoreMLGpu
from runparity.runners.coreml._program import Program
from runparity.runners.coreml._simulator import Simulator

from runparity import CannotExecute
from runparity._api.runner import read_facts

pytestmark = pytest.mark.coreml

ONE = (torch.tensor([1.0]),)


def pretend(monkeypatch, release, machine="arm64"):
    monkeypatch.setattr(platform, "mac_ver", lambda: (release, ("", "", ""), machine))
    monkeypatch.setattr(platform, "machine", lambda: machine)


class FakeState:
    def __init__(self, mil):
        self.values = {state.name: np.zeros(state.shape, state.dtype) for state in mil.states}

    def write_state(self, name, value):
        assert value.dtype != np.float16
        self.values[name][...] = value


class FakeProxy:
    """Stands in for libcoremlpython's model: it takes and gives no fp16, and orders no outputs."""

    def __init__(self, path, compute_units, function_name, hints, asset):
        self.path, self.mil = path, Program.load(Path(path).parent)
        self.loaded_with.append(compute_units)

    @staticmethod
    def maximum_supported_specification_version():
        return 9

    def get_compiled_model_path(self):
        return self.path

    def newState(self):
        return FakeState(self.mil)

    def predict(self, data, state):
        self.held += map(weakref.ref, data.values())
        assert all(array.dtype != np.float16 for array in data.values())
        simulator = Simulator(self.mil, state.values if state else {})
        results = simulator.predict(
            {v.name: data[v.name].astype(v.dtype) for v in self.mil.main.inputs}
        )
        if state:
            state.values = simulator._state
        widened = [r.astype(np.float32) if r.dtype == np.float16 else r for r in results]
        return dict(reversed(list(zip(self.mil.main.outputs, widened, strict=True))))

    @classmethod
    def get_available_compute_devices(cls):
        from coremltools.models import compute_device

        return [object.__new__(getattr(compute_device, f"ML{n}ComputeDevice")) for n in cls.devices]

    @classmethod
    def get_compute_plan(cls, path, compute_units):
        from coremltools.models import compute_device, compute_plan

        operations = [
            compute_plan.MLModelStructureProgramOperation({}, op.kind, op.outputs, [], None)
            for op in Program.load(Path(path).parent).main.operations
        ]
        main = SimpleNamespace(block=SimpleNamespace(operations=operations))

        def usage(operation):
            on_ane = operation.operator_name == "sin"
            kind = "MLNeuralEngineComputeDevice" if on_ane else "MLCPUComputeDevice"
            device = object.__new__(getattr(compute_device, kind))
            return compute_plan.MLComputePlanDeviceUsage(device, [device])

        plan = object.__new__(compute_plan.MLComputePlan)
        plan.__proxy__ = SimpleNamespace(
            model_structure=SimpleNamespace(program=SimpleNamespace(functions={"main": main})),
            get_compute_device_usage_for_mlprogram_operation=usage,
        )
        return plan


@pytest.fixture
def mac(ct, monkeypatch):
    from coremltools.models import compute_plan, model

    monkeypatch.setattr(FakeProxy, "loaded_with", [], raising=False)
    monkeypatch.setattr(FakeProxy, "held", [], raising=False)
    monkeypatch.setattr(FakeProxy, "devices", ["CPU", "GPU", "NeuralEngine"], raising=False)
    monkeypatch.setattr(model, "_MLModelProxy", FakeProxy)
    monkeypatch.setattr(compute_plan, "_MLModelProxy", FakeProxy)
    monkeypatch.setattr(model, "_is_macos", lambda: True)
    monkeypatch.setattr(model, "_macos_version", lambda: (15, 1))
    return FakeProxy


@pytest.mark.parametrize(
    ("runner", "release", "machine", "reason"),
    [
        (CoreMLCpu, "", "x86_64", "--runner coreml-sim"),
        (CoreMLGpu, "14.6", "arm64", "Update to macOS 15"),
    ],
)
def test_unavailable_gives_the_reason_and_the_cure(monkeypatch, runner, release, machine, reason):
    pretend(monkeypatch, release, machine)
    assert reason in runner().unavailable()


def test_a_runner_is_available_only_with_its_device(mac, monkeypatch):
    pretend(monkeypatch, "26.0")
    assert [runner().unavailable() for runner in (CoreMLCpu, CoreMLGpu, CoreMLAne)] == [None] * 3
    mac.devices.pop()
    assert "no ANE here, as on a virtual Mac. Use coreml-cpu or" in CoreMLAne().unavailable()


def test_what_core_ml_was_given_outlives_the_instance(mac, build):
    inputs = torch.ones(2).half(), torch.ones(2)
    CoreMLCpu().load(build(CoreMLCpu(), lambda x, y: (-x, -y), inputs))(*inputs)
    gc.collect()
    assert [array() is not None for array in mac.held] == [True, True]


def test_outputs_come_back_in_order_with_their_placement(mac, build):
    def function(x, n):
        return x.sin(), (n + 1).sum(), x > 0

    inputs = torch.tensor([0.5, -1.0]).half(), torch.tensor([1, 2])
    folder = build(CoreMLAne(), function, inputs)
    torch.testing.assert_close(CoreMLAne().load(folder)(*inputs), list(function(*inputs)))
    placed = {op.name: (op.device, op.delegated) for op in read_facts(folder)[1]}
    assert (placed["sin"], placed["greater"]) == (("ane", True), ("cpu", False))
    assert mac.loaded_with == ["CPU_AND_NE"]


def test_state_is_written_before_the_first_call(mac, build, counter):
    instance = CoreMLGpu().load(build(CoreMLGpu(), counter, ONE))
    assert [instance(*ONE)[0].item() for _ in range(2)] == [106, 207]


def test_failures_to_load_or_to_plan(mac, build, monkeypatch):
    def refuse(*_):
        raise RuntimeError("Error compiling model")

    folder = build(CoreMLCpu(), torch.neg, ONE)
    monkeypatch.setattr(mac, "get_compute_plan", refuse)
    for runner, device in (CoreMLCpu, "cpu"), (CoreMLGpu, "unknown"):
        assert runner().load(folder)(*ONE)[0].item() == -1
        assert {operator.device for operator in read_facts(folder)[1]} == {device}
    assert "placement is unknown" in read_facts(folder)[0][0]

    monkeypatch.setattr(mac, "__init__", refuse)
    with pytest.warns(RuntimeWarning), pytest.raises(RuntimeError, match="Error compiling"):
        CoreMLCpu().load(folder)

    monkeypatch.setattr(mac, "maximum_supported_specification_version", lambda: 8)
    with pytest.raises(CannotExecute, match="macOS"):
        CoreMLCpu().load(folder)
