import pytest
import torch

from runparity import CannotExecute, DeviceLost, Unsupported
from runparity.kit import ToolchainError, explained, failure, from_numpy, label, programs, to_numpy


def test_a_cause_loses_paths_and_addresses_and_keeps_the_rest():
    error = failure("/tmp/x1/ops.cc:7: <Pass at 0x7f00ab> failed on a/b, code 0x12", refused=False)
    assert str(error) == "ops.cc:7: <Pass> failed on a/b, code 0x12"


def test_an_error_carries_the_node_that_the_converter_was_at():
    program = torch.export.export(torch.nn.Tanh(), (torch.ones(2),))
    label(programs.calls(program.graph_module))

    def convert(node):
        raise NotImplementedError("no <lengthy> converter")

    shorter = explained(reword=lambda cause: cause.replace("<lengthy> ", ""))
    with pytest.raises(Unsupported, match="no converter\nFX nodes: tanh") as caught, shorter:
        convert(next(programs.calls(program.graph_module)))
    assert caught.value.nodes == ["tanh"]
    assert Unsupported("no").nodes == []


def test_bfloat16_crosses_to_numpy_and_back_bit_for_bit():
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    array = to_numpy(bits.view(torch.bfloat16))
    assert array.dtype.name == "bfloat16"
    assert torch.equal(from_numpy(array).view(torch.int16), bits)


def test_the_innermost_cause_decides_between_refusal_and_error():
    with pytest.raises(Unsupported, match=r"^ValueError: mode is not supported$"), explained():
        raise RuntimeError("a pass failed") from ValueError("mode is not supported")
    with pytest.raises(ToolchainError, match=r"^KeyError: 'x'$"), explained():
        raise RuntimeError("unsupported, says the wrapper") from KeyError("x")


@pytest.mark.parametrize(
    ("module", "retraced"),
    [(torch.nn.Tanh(), False), (torch.nn.SiLU(), True), (torch.nn.Flatten(), True)],
)
def test_only_a_program_with_nothing_to_decompose_skips_the_retrace(module, retraced):
    program = torch.export.export(module, (torch.ones(2, 2, 2),))
    assert (programs.decompose(program, programs.aten_decompositions()) is not program) == retraced


def test_eager_on_a_missing_device_cannot_execute(build):
    built = build("torch-eager", torch.sin, (torch.ones(2),), device="cuda:99")
    with pytest.raises(CannotExecute, match="cuda:99"):
        built.load()


def test_a_device_that_is_there_and_fails_is_no_missing_device(build, monkeypatch):
    built = build("torch-eager", torch.sin, (torch.ones(2),), device="cuda:99")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(DeviceLost, match="cannot use device 'cuda:99'"):
        built.load()
