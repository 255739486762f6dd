"""Which of the catalogue's defects a model or its file could meet."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from made_runs import cli
from runparity import UsageError
from runparity._coverage.details import detailed_calls
from runparity._coverage.dump import read_dump
from runparity._runs.defects.catalogue import Toolchain, load_catalogue
from runparity._runs.defects.foresight import prospects, toolchains_of

DATA = Path(__file__).with_name("data")
NETS = DATA / "nets.py"
SOFTMAX = "xnnpack-softmax-after-convolution"


def answer(*words):
    result = cli("coverage", *words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.output)


def defects(*words):
    return {each["id"]: each for each in answer(*words)["defects"]}


def foreseen(calls, **defects):
    listed = [{"id": name, "title": name, **fields} for name, fields in defects.items()]
    found = prospects([Toolchain(runners="npu", defect=listed)], calls)
    return [(each.defect.id, each.severity) for each in found]


def test_a_softmax_after_a_convolution_is_found_through_dropout():
    runners = "--runner=executorch-xnnpack", "--runner=onnxruntime-cpu"
    said = cli("coverage", f"{NETS}:attending", *runners).output
    wrong, _, edges = said.partition("Wrong on edge values")
    assert (
        f"at softmax in float32 (weigh); seen in 1.4.1, 1.6.0; no fix is known; {SOFTMAX}" in wrong
    )
    assert "NaN" in edges
    assert SOFTMAX not in defects(f"{NETS}:over_channels")


def test_a_float32_network_is_not_marked_for_other_dtypes(tmp_path):
    program = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),))
    torch.export.save(program, tmp_path / "net.pt2")
    found = answer(tmp_path / "net.pt2", "--runner", "executorch-portable")
    assert {row.rpartition("-")[2] for row in found["operators"][0]["cases"]} == {"float32"}
    assert found["defects"] == []
    half = defects(tmp_path / "net.pt2", "--runner", "executorch-portable", "--dtype", "fp16")
    assert "executorch-half-linear-sums" in half


def test_a_model_without_inputs_takes_them_and_a_fix_is_named(tmp_path):
    assert "Give --inputs" in cli("coverage", f"{NETS}:without_inputs").output
    np.save(tmp_path / "x.npy", np.ones((2, 3), np.float32))
    found = defects(f"{NETS}:without_inputs", "--inputs", tmp_path / "x.npy")
    assert found["xnnpack-gelu-tanh"]["fixed_in"] == "1.6.0"


def test_the_gravest_is_first_and_every_part_of_a_graph_is_needed():
    calls = ["conv2d float32 groups", "mul float32 after=conv2d weight"]
    assert foreseen(
        calls,
        nan={"signs": [{"ops": "mul", "classes": "special"}]},
        half={"signs": [{"ops": "mul", "dtypes": "float16"}]},
        aborts={"signs": [{"ops": "conv*", "status": "crash"}]},
        folded={"graphs": ["mul|div * after=conv* !number; conv* float* groups; !relu *"]},
        padded={"graphs": ["mul * after=conv*; conv* * padding"]},
        lone={"graphs": ["mul * !weight", "mul *; !conv2d *"]},
        by_pass={"signs": [{"ops": "mul", "passes": "fuse"}]},
        unseen={"signs": [{"ops": "mul"}], "graphs": []},
    ) == [("folded", "wrong"), ("aborts", "crash"), ("nan", "edge")]


def test_a_pattern_without_a_dtype_is_refused(tmp_path):
    text = 'runners = "npu"\n[[defect]]\nid = "a"\ntitle = "b"\ngraphs = ["softmax"]'
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(UsageError, match="needs an operator and a dtype"):
        load_catalogue([tmp_path / "own.toml"])


def test_plain_layers_meet_nothing_on_ordinary_inputs():
    layers = {"conv": torch.nn.Conv2d(2, 2, 1), "norm": torch.nn.BatchNorm2d(2)}
    layers |= {"act": torch.nn.ReLU(), "head": torch.nn.Linear(3, 3)}

    def met(*names):
        module = torch.nn.Sequential()
        for name, layer in zip(names, layers.values(), strict=True):
            module.add_module(name, layer)
        calls = detailed_calls(torch.export.export(module.eval(), (torch.ones(1, 2, 3, 3),)))
        found = prospects(toolchains_of(load_catalogue(), []), calls)
        return [each.defect.id for each in found if each.severity != "edge"]

    assert met(*layers) == []
    assert met(*"0123") == ["xnnpack-numbered-batch-norm"]


@pytest.mark.parametrize(
    ("suffix", "runner", "defect"),
    [
        ("onnx", "onnxruntime-cpu", "onnx-maximum-drops-nan"),
        # Only the delegate's own graph shows this one.
        ("pte", "executorch-xnnpack", SOFTMAX),
        ("tflite", "litert-cpu", "litert-maximum-drops-nan"),
        ("xml", "openvino-cpu", "openvino-clamp-drops-nan"),
    ],
)
def test_a_built_file_is_read_in_pytorchs_words(suffix, runner, defect, tmp_path):
    file = DATA / f"attending.{suffix}"
    _, inventory = read_dump(file, lambda dialect: ())
    calls = {call.split()[0]: call.split()[1:] for call in inventory.calls}
    assert [calls[op][0] for op in ("conv2d", "amax")] == ["float32"] * 2
    assert "weight" in calls["conv2d"]
    found = answer(f"{file}:forward")
    assert list(found["runners"]) == [runner]
    assert found["defects"][0]["id"] == defect
    (tmp_path / file.name).write_bytes(file.read_bytes()[:700])
    assert "cut off or damaged" in cli("coverage", tmp_path / file.name).output


def test_a_file_without_a_graph_asks_for_the_model(tmp_path):
    (tmp_path / "net.vmfb").write_bytes(b"PK\3\4\0")
    result = cli("coverage", tmp_path / "net.vmfb")
    assert (result.exit_code, "Give the model" in result.output) == (2, True)
